"""For `gunicorn app:app -k fanhub.gunicorn.Worker`."""

try:
    from uvicorn_worker import UvicornWorker
except ModuleNotFoundError as error:
    raise ImportError("fanhub.gunicorn needs the extra fanhub[gunicorn]") from error

__all__ = ["Worker"]


class Worker(UvicornWorker):
    """A uvicorn worker under which `Hub.serve` hands each socket to the native core."""

    CONFIG_KWARGS = UvicornWorker.CONFIG_KWARGS | {"ws": "fanhub.uvicorn:protocol"}
