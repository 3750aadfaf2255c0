"""Every list is {"next", "previous", "results"}. A parameter that cannot be used is a 400, never a guess."""

from typing import Any

from django.core.exceptions import ValidationError as DjangoValidationError
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.pagination import CursorPagination, LimitOffsetPagination
from rest_framework.request import Request
from rest_framework.response import Response

from portal.timeline_queries import IN_ORDER

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
PARAMETERS = [
    OpenApiParameter("cursor", str),
    OpenApiParameter("page_size", int, description=f"Up to {MAX_PAGE_SIZE}."),
]


def _number(request: Request, name: str, default: int, least: int, most: int) -> int:
    field = serializers.IntegerField(min_value=least, max_value=most)
    try:
        return int(field.run_validation(request.query_params.get(name) or default))
    except ValidationError as error:
        raise ValidationError({name: error.detail}) from None


class ById(CursorPagination):
    ordering = "id"
    page_size = DEFAULT_PAGE_SIZE
    page_size_query_param = "page_size"
    page_size_query_description = f"Up to {MAX_PAGE_SIZE}."

    def get_page_size(self, request: Request) -> int:
        return _number(request, "page_size", DEFAULT_PAGE_SIZE, 1, MAX_PAGE_SIZE)

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValueError, DjangoValidationError):
            raise ValidationError({"cursor": ["Not a cursor that this route gave out."]}) from None


class NewestFirst(ById):
    ordering = "-id"


class InTimeOrder(ById):
    ordering = IN_ORDER  # type: ignore[assignment]
    offset_cutoff = 10**9  # everything that one scan found shares its time


class BySlug(ById):
    ordering = "slug"


class ByNode(ById):
    ordering = "node"


class ByOffset(LimitOffsetPagination):
    """For short lists that have no id to page by."""

    limit_query_param = "page_size"
    offset_query_param = "cursor"

    def get_limit(self, request: Request) -> int:
        return _number(request, "page_size", DEFAULT_PAGE_SIZE, 1, MAX_PAGE_SIZE)

    def get_offset(self, request: Request) -> int:
        return _number(request, "cursor", 0, 0, 10**9)

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"next": self.get_next_link(), "previous": self.get_previous_link(), "results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return ById().get_paginated_response_schema(schema)
