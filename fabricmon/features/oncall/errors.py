"""Why a request of on-call can't be met. Each message is one line for the user."""

from fabricmon.model.errors import InputError


class NotFoundError(InputError):
    pass


class ConflictError(InputError):
    pass
