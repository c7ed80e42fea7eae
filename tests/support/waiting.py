import time


def eventually(look, seconds=60):
    """What `look` returns once that is true. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"still {seen!r} after {seconds} s"
        time.sleep(0.05)
    return seen
