"""Counts a request's fields before it is decoded, since an empty span takes 80 times its size."""

from google.protobuf.descriptor import Descriptor

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def protobuf_exceeds(body: bytes, schema: Descriptor, most: int) -> bool:
    """Whether the message has more than `most` fields. Raises IndexError if it is cut short."""
    if len(body) <= 2 * most:  # No field is shorter than two bytes.
        return False
    at, enclosing = 0, [(len(body), schema)]
    for _ in range(most + 1):
        while enclosing and at >= enclosing[-1][0]:
            enclosing.pop()
        if not enclosing:
            return False
        tag, at = _varint(body, at)
        if tag & 7 in (_VARINT, _DELIMITED):
            size, at = _varint(body, at)
        if tag & 7 != _DELIMITED:
            at += _FIXED_BYTES.get(tag & 7, 0)
        elif (field := enclosing[-1][1].fields_by_number.get(tag >> 3)) and field.message_type:
            enclosing.append((at + size, field.message_type))
        else:
            at += size
    return True


def json_exceeds(body: bytes, most: int) -> bool:
    """Commas inside strings count too, which errs only for bodies of tens of megabytes."""
    return body.count(b",") > most


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = body[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value, at
