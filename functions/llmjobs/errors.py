"""What a request can be refused for. Each message tells its reader what to do."""


class RequestError(Exception):
    status = 400
    type = "invalid_request_error"
    default_code = "invalid_request"

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.default_code

    @classmethod
    def around(cls, field: str, inner: "RequestError") -> "RequestError":
        """The same error, for a request that stands in a field of another."""
        param = f"{field}.{inner.param}" if inner.param else field
        error = cls(f"{param}: {inner.message.removeprefix(f'{inner.param}: ')}", param=param, code=inner.code)
        error.status, error.type = inner.status, inner.type
        return error


class InvalidField(RequestError):
    def __init__(self, param: str, reason: str, *, code: str | None = None) -> None:
        super().__init__(f"{param}: {reason}", param=param, code=code)


class Unauthenticated(RequestError):
    status = 401
    type = "authentication_error"
    default_code = "invalid_api_key"


class Forbidden(RequestError):
    status = 403
    type = "permission_error"
    default_code = "forbidden"


class NotFound(RequestError):
    status = 404
    default_code = "not_found"


class Conflict(RequestError):
    status = 409
    default_code = "conflict"


class TooLarge(RequestError):
    status = 413
    default_code = "too_large"


class CapReached(RequestError):
    status = 429
    type = "rate_limit_error"
    default_code = "cap_reached"


class TooManyWaiting(CapReached):
    default_code = "too_many_waiting"

    def __init__(self, job_id: str | None = None) -> None:
        advice = f"Try again, or get the answer from /v1/jobs/{job_id}" if job_id else "No job was made. Try again"
        super().__init__(f"Too many requests are waiting for their answers. {advice}.")


class Unavailable(RequestError):
    status = 503
    type = "server_error"
    default_code = "unavailable"
