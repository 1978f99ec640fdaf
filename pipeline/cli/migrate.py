"""The `migrate` command."""

from .options import DEFAULT_HOME, HomeOption, JsonOption, open_initialised
from .terminal import show


def migrate(home_dir: HomeOption = DEFAULT_HOME, as_json: JsonOption = False) -> None:
    """Bring a home to the present format. A worker does so by itself at its start."""
    home, config = open_initialised(home_dir, migrate=False)

    from ..config.config import FORMAT_VERSION
    from ..migration import home as migration
    from ..migration.models import add_flavours

    files = migration.migrate(home, thorough=True)
    models = add_flavours(home, config) if home.has_registry(config) else []
    text = f"{home.folder} is in format {FORMAT_VERSION}. Files migrated: {files:,}."
    if models:
        text += f"\nModel versions that mlflow.pyfunc can load too: {', '.join(models)}."
    show({"format": FORMAT_VERSION, "files": files, "models": models}, as_json, text)
