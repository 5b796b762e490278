"""The per-user data directory: default project directories, the list of recent projects, and the signing key."""

import os
import re
import secrets
from pathlib import Path

import platformdirs

from dld_core.base.files import compute_cache_key, read_json, write_atomically, write_json

_MAX_RECENT_PROJECTS = 30
_MAX_NAME_LENGTH = 40


def get_user_directory() -> Path:
    """Return `DLD_HOME` or the platform's data directory, creating it if necessary."""
    directory = Path(os.environ.get("DLD_HOME") or platformdirs.user_data_dir("dld-curator", appauthor=False))
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory.resolve()


def get_default_project_directory(source_path: str, labels_path: str = "") -> Path:
    """Return the directory for a new project of this data set and label file."""
    name = re.sub(r"[^\w-]+", "-", Path(source_path).stem)[:_MAX_NAME_LENGTH].strip("-") or "images"
    return get_user_directory() / "projects" / f"{name}-{compute_cache_key(source_path, labels_path)[:8]}"


def list_recent_projects() -> list[dict[str, str]]:
    """Return the "folder" and "title" of each recent project that still exists, newest first."""
    entries = read_json(get_user_directory() / "recent.json", [])
    return [entry for entry in entries if Path(entry["folder"]).is_dir()]


def list_known_project_directories() -> list[Path]:
    """Return the directories of the recent projects, newest first, and then those in the default location."""
    recent_directories = [Path(entry["folder"]) for entry in list_recent_projects()]
    default_directories = sorted(get_user_directory().glob("projects/*/"))
    return list(dict.fromkeys(recent_directories + default_directories))


def record_recent_project(directory: Path, title: str) -> None:
    """Move the project to the top of the recent projects."""
    other_entries = [entry for entry in list_recent_projects() if entry["folder"] != str(directory)]
    entries = [{"folder": str(directory), "title": title}, *other_entries]
    write_json(get_user_directory() / "recent.json", entries[:_MAX_RECENT_PROJECTS], durable=False)


def get_signing_key() -> str:
    """Return the key that signs access tokens. It is stored, so that an open page can save after a server restart."""
    file = get_user_directory() / "key"
    if not file.exists():
        with write_atomically(file) as partial_path:
            partial_path.touch(mode=0o600)
            partial_path.write_text(secrets.token_hex(32), encoding="utf-8")
    return file.read_text(encoding="utf-8")
