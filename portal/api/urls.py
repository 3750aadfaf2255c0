from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from portal.api import cpu_views, metric_views, timeline_views, views

urlpatterns = [
    path("v1/clusters/", views.Clusters.as_view({"get": "list"})),
    path("v1/clusters/<slug:slug>/", views.Clusters.as_view({"get": "retrieve"})),
    path("v1/clusters/<slug:slug>/snapshots/", views.Snapshots.as_view({"get": "list", "post": "create"})),
    path("v1/clusters/<slug:slug>/matrix/", views.Matrix.as_view({"get": "show"})),
    path("v1/clusters/<slug:slug>/timeline/", timeline_views.Timeline.as_view({"get": "show"})),
    path("v1/clusters/<slug:slug>/devices/", timeline_views.Devices.as_view({"get": "show"})),
    path("v1/clusters/<slug:slug>/claims/", timeline_views.Claims.as_view({"get": "list"})),
    path("v1/clusters/<slug:slug>/claims/<str:uid>/", timeline_views.Claims.as_view({"get": "retrieve"})),
    path("v1/clusters/<slug:slug>/exposures/", timeline_views.Exposures.as_view({"get": "list"})),
    path("v1/clusters/<slug:slug>/status-writes/", timeline_views.StatusWrites.as_view({"get": "list"})),
    path("v1/clusters/<slug:slug>/cpu-pools/", cpu_views.CpuPools.as_view({"get": "show"})),
    path("v1/clusters/<slug:slug>/shared-cpu-pods/", cpu_views.SharedCpuPods.as_view({"get": "show"})),
    path("v1/clusters/<slug:slug>/metrics/", metric_views.Metrics.as_view({"get": "show"})),
    path("v1/findings/", views.Findings.as_view({"get": "list"})),
    path("v1/findings/<int:id>/", views.Findings.as_view({"get": "retrieve"})),
    path("v1/rules/", views.Rules.as_view({"get": "list"})),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerSplitView.as_view(template_name="portal/api_docs.html"), name="api-docs"),
]
