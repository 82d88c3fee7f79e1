services:
  collector:
    build: .
    # The dashboard has no login, so only this machine may reach it.
    ports:
      - "127.0.0.1:4318:4318"
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    healthcheck:
      # An export of no spans, which OTLP answers with 200.
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          collector = HTTPConnection("127.0.0.1", 4318)
          collector.request("POST", "/v1/traces", "{}", {"Content-Type": "application/json"})
          assert collector.getresponse().status == 200
      interval: 10s
      timeout: 5s
      start_period: 20s

volumes:
  data:
