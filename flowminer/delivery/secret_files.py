"""Secrets are kept in files, so that the config holds none."""

from pathlib import Path

from flowminer.errors import ConfigError


def read_secret(key: str, path: Path) -> str:
    """`key` names the setting in an error, which quotes neither the content nor a path that may be a pasted secret."""
    try:
        secret = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise ConfigError(f"{key}: cannot read the file: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{key}: {path} is not UTF-8 text") from None
    if len(secret.splitlines()) != 1:
        raise ConfigError(f"{key}: {path} must hold the secret on one line")
    return secret
