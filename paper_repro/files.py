"""Where the published data sets come from: the folder ``JGW_DATA``, or a download through pooch."""

import os
from pathlib import Path

import pooch

DOWNLOADS = pooch.create(pooch.os_cache("jgw"), base_url="")
DOWNLOADS.load_registry(Path(__file__).with_name("registry.txt"))


def fetch(name: str, *, url: str | None = None) -> Path:
    """The path of a data file. ``JGW_DATA`` is only ever read.

    A file in ``registry.txt`` is checked against its hash. Any other needs a ``url``.
    """
    known_hash = DOWNLOADS.registry.get(name)
    url = url or DOWNLOADS.urls[name]
    folder = os.environ.get("JGW_DATA")
    if folder and (path := Path(folder, name)).exists():
        if known_hash and f"sha256:{pooch.file_hash(str(path))}" != known_hash:
            raise ValueError(f"{path} does not have the hash {known_hash}; download {url} again.")
        return path
    try:
        return Path(pooch.retrieve(url, known_hash, name, DOWNLOADS.path))
    except OSError as error:
        raise FileNotFoundError(
            f"{name} is not in JGW_DATA ({folder or 'not set'}) and could not be downloaded. "
            f"Download {url} into a folder, and set JGW_DATA to that folder."
        ) from error
