class Address:
    name: str
    def __init__(
        self,
        *,
        host: str,
        port: int,
        path: str,
        username: str | None,
        password: str | None,
        database: int,
        timeout: float,
    ) -> None: ...
