"""Local files cause no request. The server of these tests records any that it gets."""

import json
import os
import subprocess
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
import rasterio.shutil
import shapely


@pytest.fixture
def server(tmp_path):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.02]).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{http.server_port}", requests=requests)
        http.shutdown()


@pytest.fixture
def areas(draw):
    return draw(
        "a.geojson",
        [shapely.box(0, 0, 9, 9), shapely.box(50, 0, 59, 9)],
        ["p", "q"],
        crs="EPSG:4326",
    )


def count_pixels(scene, areas, **environment):
    """`read_areas` in another process, as GDAL may hold the lock that the server's thread needs."""
    code = "import sys, discrim; print(len(discrim.read_areas(*sys.argv[1:]).y))"
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return subprocess.run(
        [sys.executable, "-c", code, scene, areas],
        capture_output=True, text=True, timeout=60, env=direct | environment, check=False,
    )  # fmt: skip


@pytest.mark.parametrize("environment", [{}, {"no_proxy": "127.0.0.1"}])
def test_a_linked_coordinate_system_is_not_fetched(land, areas, server, environment):
    link = {"type": "link", "properties": {"href": f"{server.url}/crs", "type": "proj4"}}
    areas.write_text(json.dumps(json.loads(areas.read_text()) | {"crs": link}))
    result = count_pixels(land.path, areas, **environment)
    assert (result.stdout, server.requests) == ("162\n", [])


@pytest.mark.parametrize("prefix", ["/vsicurl/", ""])
def test_a_virtual_rasters_remote_source_is_not_fetched(land, areas, server, prefix):
    virtual = land.path.with_suffix(".vrt")
    rasterio.shutil.copy(land.path, virtual, driver="VRT")
    remote = f'"0">{prefix}{server.url}/scene.tif<'
    virtual.write_text(virtual.read_text().replace('"1">scene.tif<', remote))
    result = count_pixels(virtual, areas)
    assert "DataError: Cannot read" in result.stderr
    assert server.requests == []


def test_a_remote_file_that_the_user_names_is_read(land, areas, server):
    assert count_pixels(land.path, f"{server.url}/a.geojson").stdout == "162\n"
    assert "/a.geojson" in server.requests
