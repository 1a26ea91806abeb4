from fanhub._core import Signal

class Node:
    def __init__(self, host: bytes, port: int, path: bytes) -> None: ...

class Credentials:
    def __init__(self, username: bytes | None, password: bytes | None) -> None: ...

class CredentialRequest:
    def answer(self, credentials: Credentials, /) -> None: ...
    def refuse(self, why: bytes, /) -> None: ...

class CredentialRequests(Signal):
    def __init__(self) -> None: ...
    def take(self) -> CredentialRequest | None: ...
    def close(self) -> None: ...

class Tls:
    def __init__(
        self,
        *,
        check_chain: bool,
        check_name: bool,
        server_name: bytes,
        ca_file: bytes,
        ca_folder: bytes,
        ca_text: bytes,
        certificate_file: bytes,
        key_file: bytes,
        key_password: bytes,
    ) -> None: ...

class Sentinel:
    def __init__(self, service: bytes, credentials: Credentials) -> None: ...

class Address:
    def __init__(
        self,
        *,
        nodes: list[Node],
        credentials: Credentials,
        database: int,
        timeout: float,
        tls: Tls | None,
        sentinel: Sentinel | None,
    ) -> None: ...
    def asking(self, requests: CredentialRequests, /) -> Address: ...
    @property
    def name(self) -> str: ...
    @property
    def database(self) -> int: ...
