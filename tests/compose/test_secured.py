"""TLS and SASL to real servers, with no more than the privileges that the manual lists."""

import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from forebay import Client, ForebayError
from forebay.compose.local import kafka
from forebay.compose.local.stack import LocalStack
from forebay.schemas.settings import Settings
from tests.support.installation import Installation
from tests.support.server import Server, numbered
from tests.support.waiting import eventually

MANUAL = (Path(__file__).parents[2] / "docs/operations.md").read_text()
PASSWORD = "least"


class Secured:
    def __init__(self, folder):
        self.folder, self.ca_file = folder, str(folder / "ca.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
        self.certificate = authority.issue_cert(
            "127.0.0.1", common_name="least", key_type=trustme.KeyType.RSA
        )
        self.pem = self._pkcs8(folder / "server.pem")
        self.sasl_port, self.mutual_port = Installation.free_port(), Installation.free_port()
        self.stack = LocalStack(
            Settings(data_dir=str(folder / "stack"), cache_dir=os.environ.get("FOREBAY_CACHE_DIR"))
        )

    def _pkcs8(self, path):
        key = load_pem_private_key(self.certificate.private_key_pem.bytes(), None)
        plain = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        path.write_bytes(plain + self.certificate.cert_chain_pems[0].bytes())
        return str(path)

    def broker_settings(self):
        """Later lines win."""
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule"
        more = f"SECURE://127.0.0.1:{self.sasl_port},MUTUAL://127.0.0.1:{self.mutual_port}"
        return f"""{kafka._SETTINGS.read_text()}
listeners=CLIENT://${{client}},CONTROLLER://${{controller}},{more}
advertised.listeners=CLIENT://${{client}},{more}
listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,SECURE:SASL_SSL,MUTUAL:SSL
listener.name.secure.sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.scram-sha-256.sasl.jaas.config={scram} required;
listener.name.secure.scram-sha-512.sasl.jaas.config={scram} required;
listener.name.mutual.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:.*CN=([a-z]+).*/$$1/
ssl.keystore.type=PEM
ssl.keystore.location={self.pem}
ssl.truststore.type=PEM
ssl.truststore.location={self.ca_file}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:forebay
"""

    def grant(self):
        info = self.stack.info()
        client = admin.AdminClient(info.kafka)
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            scram = admin.ScramCredentialInfo(mechanism, 4096)
            credential = admin.UserScramCredentialUpsertion("least", scram, PASSWORD.encode())
            client.alter_user_scram_credentials([credential])["least"].result(30)
        acls = [
            admin.AclBinding(
                kind,
                prefix,
                "prefixed",
                "User:least",
                "*",
                re.sub("(?<=.)C", "_C", operation),
                "allow",
            )
            for kind, prefix, operations in re.findall(
                r"^\| (Topic|Group)s `(\S+)\*` \| ([^|]+) \|", MANUAL, re.M
            )
            for operation in operations.split(", ")
        ]
        for done in client.create_acls(acls).values():
            done.result(30)

        cluster = self.stack.folder / "postgres"
        (own := cluster / "server.pem").write_bytes(Path(self.pem).read_bytes())
        own.chmod(0o600)
        os.chown(own, cluster.stat().st_uid, -1)
        [grants] = re.findall(r"```sql\n(.*?)```", MANUAL, re.S)
        with Server(info.url, info.token, info.postgres_dsn, info.kafka) as root:
            for name, value in {
                "ssl": "on",
                "ssl_cert_file": own.name,
                "ssl_key_file": own.name,
            }.items():
                root.sql(f"ALTER SYSTEM SET {name} = '{value}'")
            root.sql("SELECT pg_reload_conf(); REVOKE ALL ON DATABASE forebay FROM PUBLIC")
            root.sql(grants.replace("warehouse", "forebay").replace("…", PASSWORD))

    def settings(self):
        address = self.stack.info().postgres_dsn.rpartition("@")[2]
        return {
            "postgres_dsn": f"postgresql://loader:{PASSWORD}@{address}"
            f"?sslmode=verify-full&sslrootcert={self.ca_file}",
            "kafka_bootstrap_servers": f"127.0.0.1:{self.sasl_port}",
            "kafka_security_protocol": "SASL_SSL",
            "kafka_sasl_mechanism": "SCRAM-SHA-512",
            "kafka_username": "least",
            "kafka_password": PASSWORD,
            "kafka_ca_file": self.ca_file,
            "tls_cert_file": self.pem,
            **dict.fromkeys(("topic_prefix", "consumer_group", "system_schema"), "forebay"),
            "data_schema": "data",
        }


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    site = Secured(tmp_path_factory.mktemp("secured"))
    (template := site.folder / kafka._SETTINGS.name).write_text(site.broker_settings())
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kafka, "_SETTINGS", template)
            site.stack.start(service=False)
        site.grant()
        yield site
    finally:
        site.stack.stop()


@pytest.mark.parametrize("login", ["scram", "certificate"])
def test_all_the_work_is_done_over_tls_with_the_least_privileges(secured, tmp_path, dataset, login):
    settings = secured.settings()
    if login == "certificate":
        settings |= {
            "kafka_bootstrap_servers": f"127.0.0.1:{secured.mutual_port}",
            "kafka_security_protocol": "SSL",
            "kafka_cert_file": secured.pem,
        }
    with Installation(secured.stack, tmp_path) as installation:
        plain = installation.server
        url = plain.url.replace("http:", "https:")
        trusting = ssl.create_default_context(cafile=secured.ca_file)
        installation.server = Server(url, plain.token, plain.dsn, plain.kafka, verify=trusting)
        server = installation.start(**settings)
        server.define(
            dataset, {"id": "integer", "label": "string", "amount": "number"}, {"primaryKey": "id"}
        )

        with Client(url, server.token, ca_file=secured.ca_file) as client:
            first = client.load(numbered(0, 150_000) + b"0,again,1\n", dataset)
            client.load(numbered(0, 5), dataset, mode="upsert")
            client.delete(first.id, "everything")
            assert (
                len(
                    list(
                        client.events(
                            dataset=dataset, type="*.load.completed", after="start", follow=False
                        )
                    )
                )
                == 2
            )
            eventually(lambda: client.execution(first.id).erasure == "done", 120)

        assert (first.rows.ugly, len(server.rows(dataset))) == (1, 5)
        sessions = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'loader'"
        assert server.sql(f"SELECT DISTINCT ssl FROM {sessions}") == [(True,)]
        with pytest.raises(ForebayError, match="CERTIFICATE_VERIFY_FAILED"):
            Client(url, server.token).status()
        with pytest.raises(httpx.TransportError):
            plain.http.get("/healthz")


def replay_with(settings, secured, folder):
    """The shortest command that logs in to both servers."""
    with Installation(secured.stack, folder) as installation:
        return subprocess.run(
            [sys.executable, "-m", "forebay", "replay"],
            env=installation.environment
            | {f"FOREBAY_{name.upper()}": value for name, value in settings.items()},
            capture_output=True,
            text=True,
        )


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("kafka_ca_file", "Kafka"),
        ("kafka_password", "Kafka"),
        ("postgres_dsn", "CERTIFICATE_VERIFY_FAILED"),
    ],
)
def test_a_server_that_is_not_trusted_or_does_not_trust_us_is_not_used(
    secured, tmp_path, setting, words
):
    settings = secured.settings()
    wrong = settings[setting].replace("ca.pem", "other-ca.pem")
    settings[setting] = "wrong" if setting == "kafka_password" else wrong

    done = replay_with(settings, secured, tmp_path)

    assert (done.returncode, words in done.stderr) == (1, True)


def test_the_other_scram_mechanism_logs_in(secured, tmp_path):
    settings = secured.settings() | {"kafka_sasl_mechanism": "SCRAM-SHA-256"}

    done = replay_with(settings, secured, tmp_path)

    assert done.returncode == 0, done.stderr


def test_serving_beyond_loopback_needs_tls_or_a_proxy(installation):
    assert installation.spawn("serve", host="0.0.0.0").wait(60) == 2
    assert "FOREBAY_BEHIND_PROXY" in installation.log()
