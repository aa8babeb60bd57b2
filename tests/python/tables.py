"""TensorFlow's sorted table, written plainly, to take files apart and to build unusual ones."""

import struct

MAGIC = bytes.fromhex("57fb808b247547db")


def _crc_table():
    for byte in range(256):
        for _ in range(8):
            byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)  # noqa: PLW2901
        yield byte


CRC_TABLE = list(_crc_table())


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def _varints(data, at, count):
    numbers = []
    for _ in range(count):
        number = shift = 0
        while True:
            number |= (data[at] & 127) << shift
            shift, at = shift + 7, at + 1
            if data[at - 1] < 128:
                break
        numbers.append(number)
    return *numbers, at


def _entries(block):
    end = len(block) - 4 * (1 + struct.unpack("<I", block[-4:])[0])
    key, at = b"", 0
    while at < end:
        shared, unshared, size, at = _varints(block, at, 3)
        key = key[:shared] + block[at : at + unshared]
        at += unshared + size
        yield key, block[at - size : at]


def index_block(data):
    """Its offset and size, from the footer."""
    return _varints(data, len(data) - 48, 4)[2:4]


def blocks(data):
    """The offset and size of each data block of an uncompressed table."""
    offset, size = index_block(data)
    return [_varints(handle, 0, 2)[:2] for _, handle in _entries(data[offset : offset + size])]


def read(path):
    """The keys and values of an uncompressed table."""
    data = path.read_bytes()
    return [entry for at, size in blocks(data) for entry in _entries(data[at : at + size])]


def _snappy(data):
    """Literals, and a copy for each run of four equal bytes, which is enough to need decoding."""
    out, at = varint(len(data)), 0
    while at < len(data):
        repeats = at and data[at : at + 4] == data[at - 1 : at] * 4
        out += b"\x01\x01" if repeats else b"\x00" + data[at : at + 1]
        at += 4 if repeats else 1
    return out


def write(path, entries, per_block=1000, snappy=False):
    out = bytearray()

    def add_block(pairs):
        block, restarts = b"", []
        for key, value in pairs:
            restarts.append(len(block))
            block += b"\0" + varint(len(key)) + varint(len(value)) + key + value
        restarts = restarts or [0]
        block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
        stored = _snappy(block) + b"\1" if snappy else block + b"\0"
        handle = varint(len(out)) + varint(len(stored) - 1)
        out.extend(stored + struct.pack("<I", masked_crc(stored)))
        return handle

    groups = [entries[at : at + per_block] for at in range(0, len(entries), per_block)]
    index = [(group[-1][0], add_block(group)) for group in groups]
    footer = add_block([]) + add_block(index)
    path.write_bytes(out + footer.ljust(40, b"\0") + MAGIC)
