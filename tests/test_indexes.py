"""Private indexes and other platforms, against mocks on loopback."""

import base64
import os
import ssl
import sys
import threading
import types
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from conftest import make_wheel

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.probe import runtime
from jaxperf.targets.environments import recipes
from jaxperf.targets.environments.machine import processor_in
from jaxperf.targets.environments.variables import able_to_load
from jaxperf.targets.versions import index, libraries
from jaxperf.targets.versions.catalogue import Catalogue, catalogue


class Handler(SimpleHTTPRequestHandler):
    """It lists folders, so it gives no upload times. The folder `locked` asks for a password."""

    def send_head(self):
        expected = "Basic " + base64.b64encode(b"me:hunter2").decode()
        if self.path.startswith("/locked") and self.headers["Authorization"] != expected:
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Plain and TLS addresses of a folder, with all other settings for indexes taken away."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_")) or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    (tmp_path / "uv.toml").touch()
    monkeypatch.setenv("UV_CONFIG_FILE", "uv.toml")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) for _ in range(2)]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    servers[1].socket = context.wrap_socket(servers[1].socket, server_side=True)
    for server in servers:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield {"http": f"127.0.0.1:{servers[0].server_port}", "tls": f"127.0.0.1:{servers[1].server_port}"}
    for server in servers:
        server.shutdown()


def upload(folder, version, *names, requires=()):
    for name in names:
        make_wheel(folder / name, name.replace("-", "_"), version, {}, requires)


CONFIGURATIONS = {
    "a named index with credentials": {
        "uv.toml": '[[index]]\nname = "corp"\nurl = "http://{http}/locked"\ndefault = true',
        "UV_INDEX_CORP_USERNAME": "me",
        "UV_INDEX_CORP_PASSWORD": "hunter2",
    },
    "uv's insecure host": {"UV_DEFAULT_INDEX": "https://{tls}/open", "UV_INSECURE_HOST": "{tls}"},
    "uv's extra index": {"UV_DEFAULT_INDEX": "http://{http}/empty", "UV_INDEX": "http://{http}/open"},
    "pip's extra index": {
        "PIP_INDEX_URL": "http://{http}/empty",
        "PIP_EXTRA_INDEX_URL": "http://{http}/open",
    },
    "pip's trusted host": {
        "pip.conf": "[global]\nindex-url = https://{tls}/open\nextra-index-url =\ntrusted-host =\n  {tls}",
        "PIP_CONFIG_FILE": "pip.conf",
    },
    "pip's no-index": {
        "PIP_QUIET": "1",
        "PIP_NO_INDEX": "1",
        "PIP_INDEX_URL": "http://127.0.0.1:9/closed",
        "PIP_FIND_LINKS": "open/jax open/jaxlib",
    },
    "uv's file before pip's settings": {
        "uv.toml": 'index-url = "http://{http}/open"',
        "PIP_INDEX_URL": "http://{http}/empty",
    },
}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_latest_follows_the_index(name, served, tmp_path, monkeypatch):
    for key, value in CONFIGURATIONS[name].items():
        if "." in key:
            (tmp_path / key).write_text(value.format(**served))
        else:
            monkeypatch.setenv(key, value.format(**served))
    for folder in ("open", "locked"):
        upload(tmp_path / folder, "9.0", "jax", "jaxlib")
    assert Catalogue().find("latest").version == "9.0"
    upload(tmp_path / "open", "9.1", "jax")
    upload(tmp_path / "locked", "9.1", "jax")
    assert libraries.between("jax", "", "latest") == ["9.0", "9.1"]


@pytest.fixture
def private(served, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{served['http']}/open")
    return tmp_path / "open"


def test_latest_moves_on_as_soon_as_the_index_does(private):
    for version in ("9.0", "9.1"):
        upload(private, version, "jax", "jaxlib")
        assert Catalogue().find("latest").version == version


def test_a_wrong_password_is_not_taken_for_a_missing_package(served, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://me:wrong@{served['http']}/locked")
    with pytest.raises(BuildError, match="Check its user name and password"):
        libraries.find("equinox", "latest")


def test_a_pair_gets_the_plugin_of_its_jaxlib_on_an_index_without_upload_times(private):
    extra = ['jaxlib==9.1; extra == "cuda12"', 'jax-cuda12-plugin==9.1; extra == "cuda12"']
    upload(private, "9.1", "jax", requires=extra)
    for version in ("9.0", "9.1"):
        upload(private, version, "jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt")
    release = replace(catalogue().find("0.4.31"), version="9.1", jaxlib="9.1", pins={})
    pins = recipes.with_cuda(recipes.pair_recipe(release, "9.0", "3.11"), release).pins
    assert pins == {"jax": "9.1", "jaxlib": "9.0", "jax-cuda12-plugin": "9.0", "jax-cuda12-pjrt": "9.0"}


def test_each_nightly_gets_its_own_jaxlib_and_plugin(private, served, tmp_path, caplog):
    private.mkdir()
    for night in ("9.0.dev1", "9.0.dev2", "9.0.dev4"):
        upload(tmp_path / "nightly", night, "jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt")
    upload(tmp_path / "nightly", "9.0.dev3", "jax")

    def versions(night):
        recipe = recipes.nightly_recipe(night, f"http://{served['http']}/nightly", "3.11")
        return {pin for name, pin in recipes.with_cuda(recipe, None).pins.items() if name != "jax"}

    assert list(map(versions, ["9.0.dev1", "9.0.dev2", None])) == [{"9.0.dev1"}, {"9.0.dev2"}, {"9.0.dev4"}]
    assert not caplog.text
    assert versions("9.0.dev3") == {"9.0.dev2"}
    assert "has no jaxlib of its own" in caplog.text


@pytest.fixture
def platform(tmp_path, monkeypatch):
    """uv runs in the cache folder, so it reads a file there beside the machine's own settings."""

    def choose(name):
        monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path))
        (tmp_path / "uv.toml").write_text(f'[pip]\npython-platform = "{name}"')

    return choose


def test_on_linux_arm_a_release_without_wheels_names_the_nearest(platform, workspace):
    platform("aarch64-manylinux_2_28")
    errors = workspace.run("compare", "0.4.13", "0.4.18", code=2).stderr
    assert errors == "jaxperf: jax 0.4.13 has no wheels for Linux aarch64; nearest that has: 0.4.16.\n"


def test_on_an_intel_mac_releases_end_where_the_wheels_do(platform):
    platform("x86_64-apple-darwin")
    known = Catalogue()
    assert index.platform() == "macOS x86_64"
    assert known.latest(released_by="2025-03-01").version == "0.4.38"
    assert [release.version for release in known.select("0.4.37..0.5.1")] == ["0.4.37", "0.4.38"]
    with pytest.raises(JaxperfError, match=r"nearest that has: 0\.4\.38"):
        known.select("0.5.0..0.5.1")


def test_cuda_starts_at_0_4_23_and_0_4_35_gets_its_own_plugin():
    def pins(version):
        release = catalogue().find(version)
        return recipes.with_cuda(recipes.release_recipe(release, "3.11"), release).pins

    assert {pins("0.4.35")[name] for name in ("jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt")} == {"0.4.35"}
    with pytest.raises(BuildError, match=r"no CUDA wheels .* nearest that has: 0\.4\.23\."):
        pins("0.4.22")


def test_an_arm_processor_is_told_apart_without_lscpu(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert processor_in("CPU implementer\t: 0x41\nCPU part\t: 0xd40\n" * 2).endswith(" 0x41 0xd40")


def test_only_the_jaxlib_that_needs_an_executable_stack_gets_one():
    mine = {"GLIBC_TUNABLES": "glibc.malloc.check=0"}
    assert able_to_load("0.5.1", mine) == {"GLIBC_TUNABLES": "glibc.malloc.check=0:glibc.rtld.execstack=2"}
    assert able_to_load("0.5.3", mine) == mine


@pytest.mark.parametrize("platforms", ["cuda", "cuda,cpu"])
def test_peak_memory_on_a_gpu_is_the_devices(monkeypatch, platforms):
    device = types.SimpleNamespace(memory_stats=lambda: {"peak_bytes_in_use": 5})
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(local_devices=lambda: [device, device]))
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    assert runtime.peak_memory() == 10


def test_answers_are_not_reused_once_pips_file_or_its_folder_of_wheels_changes(served, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config := tmp_path / "pip.conf"))
    seen = [index.fingerprint()]
    config.write_text(f"[global]\nfind-links = {tmp_path / 'empty'}")
    monkeypatch.setenv("ANOTHER_PROCESS", "1")
    seen += [index.fingerprint(), index.fingerprint()]
    make_wheel(tmp_path / "empty", "jaxlib", "0.4.7", {})
    assert seen[0] != seen[1] == seen[2] != index.fingerprint()
