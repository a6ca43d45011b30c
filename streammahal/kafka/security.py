"""TLS and logins, as the settings of a kafka-python client."""

import ssl
from typing import Any

from streammahal.errors import SettingsError
from streammahal.kafka.oauth import ClientCredentials, TokenFile
from streammahal.kafka.settings import ClusterSettings


def security_config(settings: ClusterSettings) -> dict[str, Any]:
    login = _login(settings)
    tls = bool(settings.tls_ca or settings.tls_cert or login) if settings.tls is None else settings.tls
    config = {"security_protocol": ("SASL_" if login else "") + ("SSL" if tls else "PLAINTEXT")} | login
    return config | {"ssl_context": tls_context(settings)} if tls else config


def tls_context(settings: ClusterSettings) -> ssl.SSLContext:
    flag = "--tls-ca"
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        # Python 3.13 turns it on, and then refuses certificates that Kafka's own clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.tls_cert:
            flag = "--tls-cert, --tls-key or STREAMMAHAL_TLS_KEY_PASSWORD"
            context.load_cert_chain(settings.tls_cert, settings.tls_key, settings.tls_key_password or "")
    except OSError as error:
        raise SettingsError(f"{flag} cannot be used: {error.strerror}") from None
    return context


def https_context(settings: ClusterSettings) -> ssl.SSLContext:
    """For a service beside the cluster, whose certificate may be from a public authority or from --tls-ca."""
    context = tls_context(settings)
    context.load_default_certs()
    return context


def login_advice(settings: ClusterSettings) -> str:
    """Completes "Kafka refused ..."."""
    if settings.mechanism == "AWS_MSK_IAM":
        return "these AWS credentials. Check AWS_DEFAULT_REGION, and that they allow kafka-cluster:Connect."
    if settings.mechanism == "OAUTHBEARER":
        return "the OAuth token. Check its audience and scope, and --sasl-mechanism."
    return f"user {settings.sasl_username!r}. Check STREAMMAHAL_SASL_PASSWORD and --sasl-mechanism."


def _login(settings: ClusterSettings) -> dict[str, Any]:
    mechanism, user, password = settings.mechanism, settings.sasl_username, settings.sasl_password
    if bool(user) != bool(password):
        raise SettingsError("A login needs both --sasl-username and the variable STREAMMAHAL_SASL_PASSWORD.")
    if mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": _tokens(settings)}
    if settings.oauth_token_url or settings.oauth_token_file:
        raise SettingsError(f"OAuth tokens are for --sasl-mechanism OAUTHBEARER, not {mechanism}.")
    if mechanism == "AWS_MSK_IAM":
        _check_aws(settings)
        return {"sasl_mechanism": mechanism}
    if not user:
        return {}
    return {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}


def _tokens(settings: ClusterSettings) -> ClientCredentials | TokenFile:
    if settings.oauth_token_file and not settings.oauth_token_url:
        return TokenFile(settings)
    if settings.oauth_token_url and settings.sasl_username and not settings.oauth_token_file:
        return ClientCredentials(settings, https_context(settings))
    raise SettingsError(
        "OAUTHBEARER needs either --oauth-token-file, or --oauth-token-url with the client's id in "
        "--sasl-username and its secret in STREAMMAHAL_SASL_PASSWORD."
    )


def _check_aws(settings: ClusterSettings) -> None:
    """The library looks for these at each connection, where their lack would pass for an outage."""
    if settings.tls is False:
        raise SettingsError("AWS_MSK_IAM needs TLS. Leave out --no-tls.")
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise SettingsError("AWS_MSK_IAM needs botocore: pip install 'streammahal[msk]'") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise SettingsError("AWS_MSK_IAM needs the cluster's region in AWS_DEFAULT_REGION.")
        if not (credentials := session.get_credentials()):
            raise SettingsError("AWS_MSK_IAM found no AWS credentials in variables, a profile or a role.")
        credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise SettingsError(f"AWS_MSK_IAM cannot get AWS credentials: {error}") from None
