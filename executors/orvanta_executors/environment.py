"""What a script, and the build of a script, may see of the worker's environment."""

import os
import shutil
import sysconfig
from fnmatch import fnmatchcase
from pathlib import Path

_FOR_SCRIPTS = """
    HOME USER LOGNAME LANG LANGUAGE LC_* TZ TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    LD_LIBRARY_PATH DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH CONDA_PREFIX VIRTUAL_ENV
    PYTHONHOME PYTHONPATH PYTHONUSERBASE NODE_PATH DENO_CERT
    JAVA_HOME JAVA_TOOL_OPTIONS CLASSPATH DOTNET_ROOT DOTNET_SYSTEM_GLOBALIZATION_INVARIANT
    GEM_HOME GEM_PATH RUBYLIB RUBYOPT BUNDLE_GEMFILE R_HOME R_LIBS R_LIBS_USER R_LIBS_SITE
    PHPRC PHP_INI_SCAN_DIR PSModulePath NU_LIB_DIRS
    ANSIBLE_CONFIG ANSIBLE_INVENTORY ANSIBLE_COLLECTIONS_PATH ANSIBLE_ROLES_PATH
""".split()  # noqa: SIM905

# Package managers' settings may hold a private registry's token, which a script has no use for.
_FOR_BUILDS = """
    UV_* PIP_* NPM_CONFIG_* npm_config_* BUN_* DENO_* JSR_URL
    GOROOT GOPATH GOCACHE GOMODCACHE GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOFLAGS CGO_*
    CARGO_* RUSTUP_* RUSTFLAGS MAVEN_* PUB_* CC CXX SDKROOT GIT_SSL_CAINFO SSH_AUTH_SOCK
""".split()  # noqa: SIM905

_QUIET = {
    "DO_NOT_TRACK": "1",
    "NO_COLOR": "1",
    "DENO_NO_UPDATE_CHECK": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_EnableDiagnostics": "0",
    "DOTNET_NOLOGO": "1",
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "GOTOOLCHAIN": "local",
}


def _search_path() -> list[str]:
    # The interpreter's own tools, such as uv, are found even if its environment is not activated.
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    return list(dict.fromkeys(str(Path(folder).absolute()) for folder in folders if folder))


def find_program(name: str) -> str | None:
    folders = _search_path()
    if name == "dotnet":  # conda-forge keeps it outside bin/
        folders += [str(Path(folder).parent / "lib" / "dotnet") for folder in folders]
    return shutil.which(name, path=os.pathsep.join(folders))


def script_environment(*, building: bool = False) -> dict[str, str]:
    """The allow-listed variables, and those that ORVANTA_SCRIPT_ENV adds."""
    added = os.environ.get("ORVANTA_SCRIPT_ENV", "").replace(",", " ").split()
    patterns = [*_FOR_SCRIPTS, *added, *(_FOR_BUILDS if building else ())]
    engine = {
        os.environ.get(f"{prefix}_{setting}") or None
        for prefix in ("ORVANTA", "CELERY")
        for setting in ("DATABASE_URL", "BROKER_URL", "RESULT_BACKEND")
    }
    allowed = {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
        and not name.startswith(("ORVANTA_", "CELERY_"))
        and value not in engine
    }
    locale = allowed.get("LC_ALL") or allowed.get("LC_CTYPE") or allowed.get("LANG", "")
    if "utf8" not in locale.lower().replace("-", ""):
        allowed["LC_ALL"] = "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8"
    return allowed | _QUIET | {"PATH": os.pathsep.join(_search_path())}
