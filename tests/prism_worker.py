"""A worker for Prism that starts as a cluster's would, with nothing but the staged package.

The arguments are a folder for its files, and then Prism's. It needs Beam on its path.
"""

import importlib.util
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import grpc
from apache_beam.portability.api import beam_artifact_api_pb2 as artifacts
from apache_beam.portability.api import beam_artifact_api_pb2_grpc, beam_provision_api_pb2_grpc
from apache_beam.portability.api import beam_provision_api_pb2 as provisions
from apache_beam.runners.worker import sdk_worker_main
from apache_beam.runners.worker.worker_id_interceptor import WorkerIdInterceptor

home, worker, endpoint = (one.rpartition("=")[2].strip("'") for one in sys.argv[1:])
os.chdir(tempfile.mkdtemp(dir=home, prefix=f"worker-{os.getpid()}-"))
os.environ |= {"HOME": os.getcwd(), "TMPDIR": os.getcwd(), "WORKER_ID": worker}
os.environ["CONTROL_API_SERVICE_DESCRIPTOR"] = f"url: '{endpoint}'"
os.environ["AWS_SDK_UA_APP_ID"] = str(os.getpid())  # It tells the store who is asking.
tempfile.tempdir = None
# A cluster's worker would compile these itself, which takes minutes.
os.makedirs("numba/shardmill-compiled")
for path in Path(os.environ.pop("MACHINE_CODE"), "shardmill-compiled").glob("*.nbc"):
    shutil.copy(path, "numba/shardmill-compiled")
os.environ["NUMBA_CACHE_DIR"] = os.path.abspath("numba")

channel = grpc.intercept_channel(grpc.insecure_channel(endpoint), WorkerIdInterceptor(worker))
provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
retrieval = beam_artifact_api_pb2_grpc.ArtifactRetrievalServiceStub(channel)
for staged in provision.GetProvisionInfo(provisions.GetProvisionInfoRequest()).info.dependencies:
    if staged.role_payload.endswith(b".whl"):
        pieces = retrieval.GetArtifact(artifacts.GetArtifactRequest(artifact=staged))
        with open("package.whl", "wb") as wheel:
            wheel.writelines(piece.data for piece in pieces)
zipfile.ZipFile("package.whl").extractall("site")
assert not importlib.util.find_spec("shardmill")
sys.path.insert(0, os.path.abspath("site"))
sdk_worker_main.main([])
