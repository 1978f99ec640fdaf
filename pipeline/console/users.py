"""The console's users: their roles, and the server's record of who is signed in."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from threading import Lock
from typing import Any, TypeVar

_View = TypeVar("_View", bound=Callable[..., Any])

LONGEST_NAME = 100
_SIGNED_IN_FOR_S = 12 * 3_600


class Role(IntEnum):
    """What a user may do. Each role may do all that those before it may."""

    ANYONE = 0
    VIEWER = 1
    ANALYST = 2
    ADMINISTRATOR = 3


@dataclass(frozen=True, slots=True)
class User:
    """Somebody who uses the console.

    Attributes:
        verified_as: The provider's lasting id for the person, its claim `sub`. It is "" if they
            typed their own name, with the shared token.
    """

    name: str
    role: Role
    verified_as: str = ""


LOCAL_USER = User("local", Role.ADMINISTRATOR)  # whoever has the address that was printed


def requires(role: Role) -> Callable[[_View], _View]:
    """Declare the least role for a route. One that declares none is for administrators."""

    def declare(view: _View) -> _View:
        view.__dict__["least_role"] = role
        return view

    return declare


def least_role(view: Callable[..., Any]) -> Role:
    return getattr(view, "least_role", Role.ADMINISTRATOR)


class Sessions:
    """The users who are signed in, by the random id in their cookie. A restart forgets them."""

    def __init__(self) -> None:
        self._users: dict[str, tuple[User, float]] = {}
        self._lock = Lock()

    def begin(self, user: User) -> str:
        """Sign a user in, and return the session's id."""
        id, now_s = secrets.token_urlsafe(32), time.time()
        with self._lock:
            self._users = {key: each for key, each in self._users.items() if each[1] > now_s}
            self._users[id] = user, now_s + _SIGNED_IN_FOR_S
        return id

    def user(self, id: str) -> User | None:
        user, until_s = self._users.get(id, (None, 0))
        return user if time.time() < until_s else None

    def end(self, id: str) -> None:
        with self._lock:
            self._users.pop(id, None)
