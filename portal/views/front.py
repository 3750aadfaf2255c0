"""Signing in, and choosing a cluster."""

from typing import cast

from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from portal import accounts, finding_queries, queries
from portal.models import User
from portal.views.visit import PAGE_SIZE


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    return redirect("front") if request.user.is_authenticated else render(request, "portal/sign_in.html")


@login_not_required
@require_GET
@never_cache
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := accounts.spend_sign_in_link(secret):
        login(request, user)
    elif not request.user.is_authenticated:
        return render(request, "portal/sign_in.html", {"spent": True}, status=403)
    return redirect("front")


def cluster_list(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    page = Paginator(queries.clusters(user), PAGE_SIZE).get_page(request.GET.get("page"))
    if page.paginator.count == 1:
        return redirect("overview", page[0].slug)
    tallies = finding_queries.open_by_severity(user, page)
    rows = [(cluster, {name: n for name, n in tallies[cluster.pk].items() if n}) for cluster in page]
    return render(request, "portal/clusters.html", {"page": page, "rows": rows, "is_member": bool(user.scope.reaches)})


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": "No such route; /api/docs/ lists them."}, status=404)
    return render(request, "404.html", status=404)
