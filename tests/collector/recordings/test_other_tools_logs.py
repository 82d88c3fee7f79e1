"""claude-trace's logs and Langfuse's exports give what a recording of the same calls gives."""

import csv
import io
import json
from datetime import datetime

import pytest

from tests.collector.recordings.kinds import bodies, lines
from tests.collector.recordings.recordings import RULES, drifting
from tests.collector.recordings.sessions import Claude


def traced(record):
    time, (request, response) = datetime.fromisoformat(record["time"]).timestamp(), bodies(record)
    event = {"type": "message_start", "message": response | {"id": f"msg_{time}"}}
    sent = {"timestamp": time, "method": "POST", "url": f"{record['url']}?beta=true"}
    return {
        "request": sent | {"headers": {"x-api-key": "dummy"}, "body": request},
        "response": {
            "timestamp": time + 2,
            "status_code": 200,
            "body_raw": f"event: message_start\ndata: {json.dumps(event)}\n\n",
        },
        "logged_at": record["time"],
    }


def found(result):
    report = json.loads(result.out)
    return [(f["source"], f["lost_tokens"]) for f in report["findings"]], report


def test_claude_trace_is_explained_down_to_the_section(analyze):
    pairs = [traced(record) for record in drifting()]
    counting = pairs[0] | {"request": pairs[0]["request"] | {"url": "/v1/messages/count_tokens"}}
    findings, report = found(analyze([*pairs, counting, pairs[0] | {"response": None}], "--json"))
    assert (findings, len(report["calls"])) == ([("Roster", 5000)], 3)
    assert [s["reason"] for s in report["skipped"]] == ["The request got no response"]


def test_a_call_in_a_trace_and_in_a_session_log_counts_once(analyze, tmp_path):
    pair, log = traced(drifting()[0]), Claude().call(0, 1997).lines
    for line in log[1:]:
        line["message"]["id"] = f"msg_{pair['request']['timestamp']}"
    (tmp_path / "log.jsonl").write_text(lines(log))
    _, report = found(analyze([pair], "log.jsonl", "--json"))
    assert [call["file"] for call in report["calls"]] == ["traffic.jsonl"]


def observations():
    rows = [{"id": "s", "traceId": "t", "type": "SPAN", "startTime": "2026-03-04T09:00:00Z"}]
    for turn, record in enumerate(drifting()):
        request, _ = bodies(record)
        own = {
            "id": f"g{turn}",
            "type": "GENERATION",
            "sessionId": "chat",
            "startTime": record["time"].replace("+00:00", ".000Z"),
            "endTime": None,
            "model": request["model"],
            "input": [{"role": "system", "content": request["system"]}, *request["messages"]],
            "usageDetails": {"input": 2000 + 1000 * turn, "input_cached_tokens": 0, "output": 5},
        }
        rows.append(rows[0] | own)
    return rows


def in_storage(row):
    return {
        "id": row["id"],
        "trace_id": row["traceId"],
        "type": row["type"],
        "start_time": row["startTime"].replace("T", " ").removesuffix("Z"),
        "provided_model_name": row.get("model", ""),
        "input": json.dumps(row.get("input", "")),
        "usage_details": {name: str(n) for name, n in row.get("usageDetails", {}).items()},
    }


def table(rows, cell):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[-1]), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    return "\ufeff" + text.getvalue()


SCORE = {"id": "x", "trace_id": "t", "data_type": "NUMERIC", "value": 1}
TRACE = {"id": "t", "projectId": "p", "bookmarked": False, "input": RULES}
EXPORTS = {
    "table.json": json.dumps(observations(), indent=1),
    "table.jsonl": lines([TRACE, *observations()]),
    "table.csv": table(observations(), json.dumps),
    "page.json": json.dumps({"data": observations(), "meta": {"page": 1}}),
    "trace.json": json.dumps({"trace": TRACE, "observations": observations()}, indent=2),
    "storage.jsonl": lines([SCORE, *map(in_storage, observations() * 2)]),
    "storage.csv": table([*map(in_storage, observations())], str),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_langfuse_export_is_explained_down_to_the_section(analyze, tmp_path, name):
    (tmp_path / name).write_text(EXPORTS[name], encoding="utf-8")
    findings, report = found(analyze(".", "--json"))
    assert (findings, len(report["calls"]), report["skipped"]) == ([("Roster", 5000)], 3, [])


def test_parquet_is_refused_by_name(analyze, tmp_path):
    (tmp_path / "rows.parquet").write_bytes(b"PAR1\x15\x04\n\xff")
    assert "The file is Parquet: export JSON Lines or CSV" in analyze("rows.parquet").err
