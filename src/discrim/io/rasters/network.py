"""Keeping GDAL off the network while it reads local files.

A local file can refer to a remote one: a GeoJSON file's `crs` may be a link, and a virtual
raster's sources may be addresses. GDAL fetches those unasked, and has no switch that stops it.
"""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from discrim.util.arrays import library_of

_REMOTE = re.compile(
    r"(^|[/+:\"{])(https?|ftp|s3|gs|az|oss):/|/vsi(curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)", re.I
)
#: GDAL's remote file systems admit only the file of this name, which cannot exist. Its other
#: requests fail in curl, before any lookup or connection, as no proxy has this scheme.
_OFFLINE = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "network-disabled-for-local-files://none",
    "GDAL_HTTPS_PROXY": "network-disabled-for-local-files://none",
}
_vector_lock = threading.RLock()


def network_options(sources: Iterable[object]) -> dict[str, str]:
    """GDAL options that forbid requests, unless a source is remote or was opened by the caller."""
    local = all(
        not _REMOTE.search(os.fspath(source))
        if isinstance(source, str | os.PathLike)
        else library_of(source) == "geopandas"
        for source in sources
    )
    return dict(_OFFLINE) if local else {}


@contextmanager
def vector_network(pyogrio: Any, path: object) -> Iterator[None]:
    """Apply `network_options` to pyogrio, whose GDAL is its own and has process-wide options."""
    options = network_options([path])
    with _vector_lock:
        before = {name: pyogrio.get_gdal_config_option(name) for name in options}
        # curl would reach the hosts in these lists directly.
        lists = ("no_proxy", "NO_PROXY") if options else ()
        exempt = {name: os.environ.pop(name) for name in lists if name in os.environ}
        pyogrio.set_gdal_config_options(options)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)
            os.environ.update(exempt)
