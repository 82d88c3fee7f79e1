"""The tools that cachewhy is measured against, each in an environment of its own."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"
# Every SDK meets the clients, and uses the OpenTelemetry, that cachewhy's tests do.
CLIENTS = ("openai", "anthropic", "httpx2", "pydantic", "opentelemetry-exporter-otlp-proto-http")
_CLIENTS = [f"{name}=={version(name)}" for name in CLIENTS]
PACKAGES = {
    "openllmetry": [
        "opentelemetry-instrumentation-openai==0.62.4",
        "opentelemetry-instrumentation-anthropic==0.62.4",
        *_CLIENTS,
    ],
    "openinference": [
        "openinference-instrumentation-openai==0.1.81",
        "openinference-instrumentation-anthropic==3.1.0",
        *_CLIENTS,
    ],
    "opentelemetry": ["opentelemetry-instrumentation-genai-openai==1.3b0", *_CLIENTS],
    "mlflow": ["mlflow==3.19.0"],
    # It imports a class that later versions of OpenTelemetry no longer have.
    "phoenix": ["arize-phoenix==20.26.1", "opentelemetry-sdk==1.45.3"],
}


def python(peer: str | None) -> Path:
    """The peer's interpreter, which is installed on first use, or else our own."""
    if peer is None:
        return Path(sys.executable)
    folder, wanted = TOOLS / "peers" / peer, "\n".join(PACKAGES[peer])
    interpreter, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        _uv("venv", "--clear", "--python", sys.executable, folder)
        _uv("pip", "install", "--compile-bytecode", "--python", interpreter, *PACKAGES[peer])
        installed.write_text(wanted)
    return interpreter


def versions(*peers: str) -> str:
    pins = [pin for peer in peers for pin in PACKAGES[peer]]
    return ", ".join(pin.replace("==", " ") for pin in dict.fromkeys(pins))


def isolate() -> None:
    """Keeps the shell's keys, endpoints and settings from everything that is measured."""
    prefixes = ("OTEL_", "CACHEWHY_", "OPENAI_", "ANTHROPIC_", "TRACELOOP_", "MLFLOW_", "PHOENIX_")
    for name in list(os.environ):
        if name.startswith(prefixes) or name == "PYTHONDONTWRITEBYTECODE":
            del os.environ[name]
    os.environ["CACHEWHY_HASH_KEY"] = "a key for the benchmarks only"
    os.environ["TRACELOOP_TELEMETRY"] = "false"
    os.environ["DO_NOT_TRACK"] = "true"
    os.environ["no_proxy"] = "127.0.0.1"


def _uv(*arguments: str | Path) -> None:
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)
