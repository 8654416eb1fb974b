"""An S3 service that throttles, lists sparsely or refuses old keys, and AWS's shared settings."""

import json
import ssl
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from harness import cached, error_of, only_error, prompt_length, wait_until
from mock_s3 import MockS3
from services import SECRET, self_signed
from tiny_models import words

TEXT = words(300, seed=1)


@pytest.fixture
def s3():
    with MockS3() as service:
        yield service


@pytest.fixture
def aws(home):
    """The folder of AWS's shared files."""
    (home.path / ".aws").mkdir()
    return home.path / ".aws"


def accepting(*key_ids: str):
    return lambda request: None if request.key_id in key_ids else (400, "ExpiredToken")


def keys(name: str, section: str = "default") -> str:
    values = {"access_key_id": name, "secret_access_key": SECRET, "session_token": f"{name}/+="}
    return f"[{section}]\n" + "".join(f"aws_{key} = {value}\n" for key, value in values.items())


def process_output(name: str, lifetime: timedelta) -> str:
    expiry = (datetime.now(UTC) + lifetime).isoformat()
    return json.dumps({"Version": 1, "AccessKeyId": name, "SecretAccessKey": SECRET, "Expiration": expiry})


def test_a_second_of_throttling_loses_no_document_and_no_page(join, s3):
    a = join(s3)
    for work in (lambda: a.put("doc", "ban"), lambda: a.complete(TEXT)):
        end = time.monotonic() + 1
        s3.fault = lambda _, end=end: (503, "SlowDown") if time.monotonic() < end else None
        work()
    a.stop()
    b = join(s3)
    assert b.get("/v1/documents/doc")["text"] == "ban"
    reply = b.complete(TEXT)
    assert cached(reply) == prompt_length(reply) - 1
    assert "remote cache" not in a.log


def test_an_upload_outlasts_many_server_errors_but_a_lasting_refusal_is_not_retried(join, s3):
    a = join(s3)
    tries = Counter()

    def failing(status: int, code: str):
        def fault(request):
            tries[request] += request.method == "PUT" and request.path.endswith("-text")
            return (status, code) if 0 < tries[request] <= 5 else None

        return fault

    s3.fault = failing(500, "InternalError")
    a.put("first", "ban")
    s3.fault = failing(507, "StorageFull")
    assert (
        "StorageFull"
        in error_of(a.request("PUT", "/v1/documents/second", json={"text": "ban"}), 503)["message"]
    )
    assert list((+tries).values()) == [6, 1]


def test_a_service_that_only_throttles_is_set_aside_and_used_again(join, s3):
    a = join(s3)
    s3.fault = lambda _: (503, "SlowDown")
    before = len(s3.requests)
    assert "SlowDown" in error_of(a.request("GET", "/v1/documents/doc"), 503)["message"]
    assert len(s3.requests) - before < 40, "it backs off"
    s3.fault = lambda _: None
    wait_until(lambda: "is back" in a.log, "a health check has succeeded")


def test_a_listing_goes_on_after_empty_pages(join, s3):
    a, b = join(s3), join(s3)
    s3.is_sparse = True
    for name in ("one", "two"):
        a.put(name, name)
    a.complete(TEXT)
    a.stop()
    assert b.get("/v1/documents/one")["text"] == "one"
    assert sorted(entry["id"] for entry in b.get("/v1/documents")["data"]) == ["one", "two"]
    reply = b.complete(TEXT)
    assert cached(reply) == prompt_length(reply) - 1
    error_of(b.request("GET", "/v1/documents/three"), 404)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_refused_keys_are_read_again_from_the_profile(join, s3, aws, encoding, newline):
    def save(name: str, text: str) -> None:
        (aws / name).write_text(text, encoding, newline=newline)

    save("config", "[profile work]\n# A comment.\nregion = eu-west-3\n[default]\nregion = us-west-1\n")
    save("credentials", keys("old", "work") + keys("other"))
    s3.fault = accepting("old")
    a = join(s3, "-v", env={"AWS_PROFILE": "work"})
    a.put("doc", "ban")
    save("credentials", keys("new", "work") + keys("other"))
    s3.fault = accepting("new")
    a.put("doc", "bash")
    signers = {(request.key_id, request.token, request.region) for request in s3.requests}
    assert signers == {(name, f"{name}/+=", "eu-west-3") for name in ("old", "new")}

    s3.fault = accepting()
    assert "renew" in error_of(a.request("DELETE", "/v1/documents/doc"), 503)["message"]
    assert SECRET not in a.log


def test_the_variables_come_before_the_profile(join, s3, aws):
    (aws / "credentials").write_text(keys("file"))
    join(s3, env={"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": SECRET}).put("doc", "ban")
    assert {(request.key_id, request.token) for request in s3.requests} == {("variable", None)}


def test_a_credential_process_runs_again_before_its_keys_expire_and_not_otherwise(join, s3, aws):
    (aws / "config").write_text(
        f'[default]\ncredential_process = sh -c "cd {aws}; echo >>runs; cat output"\n'
    )
    (aws / "output").write_text(process_output("brief", timedelta(minutes=1)))
    a = join(s3)
    a.put("doc", "ban")
    (aws / "output").write_text(process_output("lasting", timedelta(hours=1)))
    wait_until(lambda: s3.requests[-1].key_id == "lasting", "the keys are renewed")
    runs = (aws / "runs").read_text()
    a.put("doc", "bash")
    assert (aws / "runs").read_text() == runs
    assert s3.requests[0].key_id == "brief"


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        (f"credential_process = echo {SECRET}", "credential_process"),
        ("role_arn = arn:aws:iam::1:role/r", "export-credentials --profile default"),
        ("aws_access_key_id = alone", "its secret"),
    ],
)
def test_a_profile_that_gives_no_keys_says_why_and_sends_nothing(join, s3, aws, setting, advice):
    (aws / "config").write_text(f"[default]\n{setting}\n")
    a = join(s3)
    assert advice in error_of(a.request("PUT", "/v1/documents/doc", json={"text": "ban"}), 503)["message"]
    assert advice in a.log
    assert SECRET not in a.log
    assert s3.requests == []


def test_wrong_settings_are_named_at_once(home, s3, aws):
    def refusal(**env) -> str:
        return only_error(home.run("doc", "ls", "--cache-remote", s3.url, env=s3.env | env), 2)

    assert '"absent"' in refusal(AWS_PROFILE="absent")
    assert "virtual or path" in refusal(AWS_S3_ADDRESSING_STYLE="host")
    (aws / "config").write_text("[default]\nregion = eu-west-3\n", "utf-16")
    assert ".aws/config to be an INI file in UTF-8" in refusal()


@pytest.mark.parametrize(
    ("config", "env", "host"),
    [
        ("endpoint_url = URL", {}, "localhost"),
        ("endpoint_url = URL", {"AWS_S3_ADDRESSING_STYLE": "virtual"}, "bucket.localhost"),
        (
            "services = own\ns3 =\n addressing_style = virtual\n[services own]\ns3 =\n endpoint_url = URL",
            {},
            "bucket.localhost",
        ),
    ],
)
def test_the_bucket_goes_in_the_host_or_in_the_path(home, s3, aws, config, env, host):
    (aws / "config").write_text("[default]\n" + config.replace("URL", f"http://localhost:{s3.server_port}/"))
    result = home.run("doc", "add", "--id", "doc", __file__, "--cache-remote", s3.url, env=env)
    assert result.returncode == 0, result.stderr
    assert {(each.host, each.path.startswith("/bucket/")) for each in s3.requests} == {
        (host, host == "localhost")
    }
    assert any(key.startswith("v1/documents/") for key in s3.objects)


def test_tls_trusts_what_every_other_connection_does_or_the_aws_bundle(home, tmp_path):
    certificate, key = self_signed(tmp_path / "server")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with MockS3(tls) as s3:
        for variable in ("UNUSED", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"):
            env = s3.env | {variable: str(certificate)}
            result = home.run("doc", "add", "--id", variable, __file__, "--cache-remote", s3.url, env=env)
            assert (result.returncode == 0) == (variable != "UNUSED"), result.stderr
