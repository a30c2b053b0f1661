"""Users' own code, named in a settings file as `package.module:name` or `file.py:name`."""

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from pinchlab._errors import InputError
from pinchlab._settings import folder_of


def built_in_or_import_path(*built_in: str) -> AfterValidator:
    """For `Annotated[str, ...]`. A file or module beside the settings file becomes absolute."""

    def check(value: str, info: ValidationInfo) -> str:
        if value.lower() in built_in:
            return value.lower()
        module, colon, name = value.rpartition(":")
        if not (colon and module and name.isidentifier()):
            choices = "".join(f"{choice}, " for choice in built_in)
            raise ValueError(f"{value!r} is not one of: {choices}file.py:name, module:name")
        file = folder_of(info) / f"{module.removesuffix('.py')}.py"
        return f"{file.resolve()}:{name}" if module.endswith(".py") or file.is_file() else value

    return AfterValidator(check)


ImportPath = Annotated[str, built_in_or_import_path()]


def load_object(import_path: str) -> Any:
    module, _, name = import_path.rpartition(":")
    try:
        load = _load_file if module.endswith(".py") else importlib.import_module
        return getattr(load(module), name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {import_path}: {type(error).__name__}: {error}") from error


def _load_file(file: str) -> ModuleType:
    # The digest keeps two files called model.py apart.
    name = f"{Path(file).stem}_{hashlib.sha256(file.encode()).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
