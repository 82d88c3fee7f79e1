"""Long lists come in pages."""

from typing import Annotated

from fastapi import Query

PageNumber = Annotated[int, Query(ge=1)]


def paged(count: int, size: int, wanted: int) -> tuple[int, int, range]:
    """The nearest page that there is, how many there are, and the positions on that page."""
    pages = max(-(-count // size), 1)
    page = min(wanted, pages)
    return page, pages, range(count)[(page - 1) * size : page * size]
