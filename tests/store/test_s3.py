import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import boto3
import dask.array as da
import numpy as np
import pytest
from moto.server import create_backend_app
from numpy.testing import assert_array_equal
from sklearn.preprocessing import StandardScaler
from werkzeug.serving import make_server

from daskmm import Stream, load, save
from daskmm.store.errors import DamagedStoreError, StoreError

X = np.arange(60.0).reshape(20, 3)


@pytest.fixture(scope="module")
def s3():
    """A client of an S3 server on loopback, to which the environment points."""
    # One request at a time: on threads, moto's conditional write is not atomic as S3's is.
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=False)
    Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_METADATA_ENDPOINT": endpoint,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        client = boto3.session.Session().client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="bucket")
        yield client
        client.close()
    server.shutdown()


@pytest.fixture
def prefix():
    return f"some folder/{uuid.uuid4().hex}"


@pytest.fixture
def url(s3, prefix):
    return f"s3://bucket/{prefix}"


def test_a_stream_through_its_life(url, command, tmp_path):
    stream = Stream(url)
    assert stream.append(X[:5], y=[*"abcde"], batch_id="a") == 5
    assert stream.append(X[:5], y=[*"abcde"], batch_id="a") == 0
    stream.append(da.from_array(X[5:], chunks=(8, -1)))
    stream.append(X)
    command("rollback", url, 2)
    assert "freed 0 bytes" not in command("compact", url, "--keep", 1, "--grace", 0)
    assert "1 segment." in command("verify", url + "/")
    assert "rows      20" in command("status", url)
    assert "20 rows" in command("export", url, "--out", tmp_path / "rows.csv")
    lazy = pickle.dumps(stream.to_dask())
    assert b"dummy" not in lazy
    assert_array_equal(pickle.loads(lazy).compute(), X)


def test_racing_appenders(url):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Stream(url).append([[number]]), range(8)))
    assert sorted(Stream(url).to_dask().compute()[:, 0]) == [*range(8)]


def test_a_model_and_a_missing_object(s3, prefix, url):
    save(StandardScaler().fit(X), url)
    assert_array_equal(load(url).mean_, X.mean(axis=0))
    keys = [item["Key"] for item in s3.list_objects_v2(Bucket="bucket", Prefix=prefix)["Contents"]]
    s3.delete_object(Bucket="bucket", Key=next(key for key in keys if key.endswith("c.0")))
    with pytest.raises(DamagedStoreError, match=r"c\.0 is missing"):
        load(url)


def test_a_prefix_that_holds_something_else_is_refused(s3, prefix, url):
    s3.put_object(Bucket="bucket", Key=f"{prefix}/notes/a.txt", Body=b"mine")
    with pytest.raises(StoreError, match="not a daskmm store"):
        Stream(url)


def test_a_missing_bucket_is_a_plain_error(s3, command):
    assert "NoSuchBucket" in command("status", "s3://nowhere/stream", status=1)
