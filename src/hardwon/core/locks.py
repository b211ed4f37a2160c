"""File locks, which the system lets go of however the process ends."""

import fcntl


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Whether the lock was taken. It never waits."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
