"""Frames, as bytes."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ._errors import NotStarted, Reject, Retry, Unavailable

MAX_REASON_BYTES = 4096
MAX_RUNNING_KEY_BYTES = 32 * 1024

# A descriptor suits every protobuf release, as generated code does not, and a private pool cannot
# clash with the app's own. To refresh it, in proto/:
#     protoc -o python/mq_sidecar/sidecar.binpb sidecar.proto
_descriptors = resources.files("mq_sidecar").joinpath("sidecar.binpb").read_bytes()
_pool = descriptor_pool.DescriptorPool()
_pool.Add(descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file[0])


def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"mqsidecar.v1.{name}"))


AppFrame = _message_class("AppFrame")
SidecarFrame = _message_class("SidecarFrame")


def _prefixed(frame: Any) -> bytes:
    data: bytes = frame.SerializeToString()
    return len(data).to_bytes(4, "big") + data


def encode(**kind: dict[str, object]) -> bytes:
    """One AppFrame with its length, as in `encode(extend={"token": 7})`."""
    return _prefixed(AppFrame(**kind))


def encode_ack(token: int) -> bytes:
    frame = AppFrame()
    frame.ack.token = token
    return _prefixed(frame)


def encode_running(token: int, message: Any) -> bytes:
    fields = {name: getattr(message, name) for name in ("topic", "queue", "offset", "id")}
    return encode(running={"token": token, "key": message.key[:MAX_RUNNING_KEY_BYTES], **fields})


def clean(text: str) -> str:
    """The whole characters that fit in a reason, with "?" for each lone surrogate."""
    return text.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore")


def _reason(error: BaseException) -> str:
    name = type(error).__name__
    try:
        text = str(error)
    except Exception:  # a broken __str__ must not cost the answer
        return name
    if isinstance(error, Retry | Reject):
        return text or name
    return f"{name}: {text}" if text else name


def encode_failure(token: int, error: BaseException, position: int) -> bytes:
    fields: dict[str, object] = {
        "token": token,
        "reason": clean(_reason(error)),
        "position": position,
    }
    if isinstance(error, Reject):
        return encode(reject=fields)
    if isinstance(error, Retry):
        fields["delay_ms"] = error.delay_ms
    if isinstance(error, NotStarted):
        fields["cause"] = "NOT_STARTED"
    elif isinstance(error, Unavailable):
        fields["cause"] = "UNAVAILABLE"
    return encode(retry=fields)
