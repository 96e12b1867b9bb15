"""Shorthand for explaining a log, and for describing the host that wrote it."""

import io

from xlaprov.logs.diagnose import diagnose
from xlaprov.model.host import Fact, Gpu, Host, absent
from xlaprov.model.platform import Platform
from xlaprov.model.version import Version


def explain(log, **options):
    return diagnose(io.BytesIO(log if isinstance(log, bytes) else log.encode()), **options)


def first_code(log, **options):
    return explain(log, **options).causes[0].code.value


def host(*, traits=(), problems=(), cc=None, platform="x86_64-linux-gnu", **versions):
    facts = {
        name: absent("test") if value == "none" else Fact(Version.parse(value))
        for name, value in versions.items()
    }
    if cc:
        facts["gpus"] = Fact((Gpu("A GPU", Version.parse(cc)),))
    return Host(Platform.parse(platform), traits=frozenset(traits), problems=problems, **facts)
