"""Django's settings, from the CLAIMWATCH_* variables."""

import os
import re
from datetime import timedelta
from email.utils import parseaddr
from importlib.resources import files
from typing import Any
from urllib.parse import SplitResult, urlsplit

import environ
from csp.constants import NONE, SELF

from claims.errors import InputError
from portal.data_folder import private_file, stored_secret_key


def _url_setting(name: str, *schemes: str) -> SplitResult | None:
    if not (value := os.environ.get(name, "").strip()):
        return None
    try:
        url = urlsplit(value)
        if url.scheme in schemes and url.port != 0:
            return url
    except ValueError:
        pass
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    # The value stays out of the message: it may hold a password.
    raise InputError(f"{name} must be a URL that starts with {starts}, and has a valid port if any")


def _database() -> dict[str, Any]:
    config: dict[str, Any]
    if _url_setting("CLAIMWATCH_DATABASE_URL", "postgres", "postgresql", "sqlite"):
        config = environ.Env.db_url_config(os.environ["CLAIMWATCH_DATABASE_URL"].strip())
    else:
        config = {"ENGINE": "django.db.backends.sqlite3", "NAME": private_file("claimwatch.sqlite3")}
    if config["ENGINE"].endswith("sqlite3"):
        # Readers never wait, and a writer queues at BEGIN rather than failing half-way through.
        options = {"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 120}
    else:
        options = {"connect_timeout": 10}
    return config | {"OPTIONS": options | config.get("OPTIONS", {})}


def _days(name: str, default: int, least: int = 1) -> timedelta:
    value = os.environ.get(name, "").strip() or str(max(default, least))
    if not (value.isdecimal() and len(value) < 6 and least <= int(value)):
        raise InputError(f"{name} must be a number of days, from {least} to 99999")
    return timedelta(days=int(value))


_base = _url_setting("CLAIMWATCH_BASE_URL", "http", "https") or urlsplit("http://127.0.0.1:8000")
if not _base.hostname or _base.path.strip("/"):
    raise InputError("CLAIMWATCH_BASE_URL must name a host and no path, as in https://claimwatch.example.com")
BASE_URL = f"{_base.scheme}://{_base.netloc}"
ALLOWED_HOSTS = [_base.hostname, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [BASE_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _base.scheme == "https"
if SESSION_COOKIE_SECURE:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
# Cookies ignore ports, so Django's default names would clash with any other project on 127.0.0.1.
SESSION_COOKIE_NAME = "claimwatch_session"
CSRF_COOKIE_NAME = "claimwatch_csrf"
SECRET_KEY = os.environ.get("CLAIMWATCH_SECRET_KEY") or stored_secret_key()

DATABASES = {"default": _database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
REDIS_URL = _url_setting("CLAIMWATCH_REDIS_URL", "redis", "rediss") and os.environ["CLAIMWATCH_REDIS_URL"].strip()

KEEP_ORDINARY = _days("CLAIMWATCH_KEEP_ORDINARY_DAYS", 7)
KEEP_AUDIT = _days("CLAIMWATCH_KEEP_AUDIT_DAYS", 365, least=KEEP_ORDINARY.days)

MAIL_SERVER = _url_setting("CLAIMWATCH_EMAIL_URL", "smtp", "smtp+tls", "smtps", "smtp+ssl")
if MAIL_SERVER and not MAIL_SERVER.hostname:
    raise InputError("CLAIMWATCH_EMAIL_URL must name a host, as in smtp+tls://user:password@mail.example.com")
MAIL_FROM = os.environ.get("CLAIMWATCH_EMAIL_FROM", "").strip() or "Claimwatch <claimwatch@localhost>"
if not (MAIL_FROM.isprintable() and re.fullmatch(r"[!-?A-~]+@[\w.-]+", parseaddr(MAIL_FROM)[1], re.ASCII)):
    raise InputError("CLAIMWATCH_EMAIL_FROM must be one address, as in `Claimwatch <claimwatch@example.com>`")

INSTALLED_APPS = [
    "portal",
    "audit",
    "claims",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "knox",
    "rest_framework",
]
MIDDLEWARE = [
    "portal.health.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["django.contrib.humanize.templatetags.humanize", "portal.templatetags.pages"],
        },
    }
]
STATIC_URL = "/static/"
# plotly's own script, from its package: clusters are often cut off from any CDN.
STATICFILES_DIRS = [("plotly", str(files("plotly") / "package_data"))]
WHITENOISE_USE_FINDERS = True  # straight from the installed packages, with no collectstatic step

AUTH_USER_MODEL = "portal.User"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
LOGIN_URL = "sign-in"
LOGOUT_REDIRECT_URL = "sign-in"
KNOX_TOKEN_MODEL = "knox.AuthToken"
REST_KNOX = {"AUTH_HEADER_PREFIX": "Bearer", "TOKEN_PREFIX": "cw_"}
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}

TIME_ZONE = "UTC"
USE_I18N = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["portal.api.parsing.JsonParser"],
    "DEFAULT_PAGINATION_CLASS": "portal.api.pagination.ById",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Claimwatch",
    "DESCRIPTION": "Who may touch a cluster's devices. Make a token with `claimwatch token create NAME`.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "/static/portal/icon.svg",
    "ENUM_NAME_OVERRIDES": {
        "Severity": "audit.findings.SEVERITIES",
        "FindingStatus": "portal.filters.FINDING_STATUSES",
        "DeviceStatus": "portal.api.timeline_shapes.DEVICE_STATUSES",
        "ScanSource": "claims.models.Scan.Source",
        "ScanStatus": "claims.models.Scan.Status",
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"}},
    # The Kubernetes client logs a credential plugin's output, which may hold a token, straight to the root logger.
    "filters": {"named": {"()": lambda: lambda record: record.name != "root"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["named"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "portal": {"level": "INFO"},
        "django": {"handlers": [], "level": "ERROR"},
        # A request's path may be a sign-in link.
        "django.server": {"handlers": [], "level": "CRITICAL"},
        "urllib3": {"level": "ERROR"},
    },
}
