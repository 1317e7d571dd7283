"""`serve`: listens, loads the model, and answers until it is stopped."""

import contextlib
import logging
import socket

from shardmill.config.serving import ServeConfig
from shardmill.errors import ShardmillError
from shardmill.prediction.loaded_model import LoadedModel
from shardmill.serving.batching import Batcher

_LAST_SECONDS = 10

_log = logging.getLogger(__name__)


def serve(config: ServeConfig) -> None:
    """Logs the address once the model is ready. SIGTERM or Ctrl-C lets waiting requests finish."""
    import uvicorn

    from shardmill.serving.app import make_app
    from shardmill.serving.connections import HeaderTimeoutProtocol

    with _bound(config) as listener:
        model = LoadedModel(config)
        example = model.predictor.instance_format.example
        model.answer(model.predictor.read_instances([example]))  # This compiles the model.
        with contextlib.closing(Batcher(model.answer, config.eval_batch_size)) as batcher:
            settings = uvicorn.Config(
                make_app(model.predictor, batcher, config),
                http=HeaderTimeoutProtocol,
                log_level="error",
                access_log=False,
                timeout_graceful_shutdown=_LAST_SECONDS,
            )
            listener.listen(settings.backlog)
            host, port = listener.getsockname()[:2]
            _log.info("Serving on http://%s:%d/", f"[{host}]" if ":" in host else host, port)
            with contextlib.suppress(KeyboardInterrupt):
                uvicorn.Server(settings).run([listener])


def _bound(config: ServeConfig) -> socket.socket:
    """Binding first finds a taken port before a model has been loaded."""
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    # asyncio sends small answers at once only if the protocol is named.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((config.host, config.port))
    except (OSError, UnicodeError) as error:
        listener.close()
        raise ShardmillError(
            f"Cannot listen on {config.host}, port {config.port}: "
            f"{getattr(error, 'strerror', error)}. Choose another --host or --port."
        ) from None
    return listener
