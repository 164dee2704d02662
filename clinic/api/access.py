"""Who may call the API: the same roles as the pages, closed by default."""

from typing import Any

from rest_framework import authentication, exceptions, permissions
from rest_framework.request import Request

from clinic.accounts.roles import has_role
from clinic.api import tokens


class TokenAuthentication(authentication.TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple:
        token = tokens.find(key)
        if token is None:
            raise exceptions.AuthenticationFailed("That token is unknown, has expired or has been revoked.")
        return token.user, token


class HasRole(permissions.BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        return has_role(request.user, getattr(view, "roles", ()))
