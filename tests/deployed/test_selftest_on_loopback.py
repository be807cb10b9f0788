"""The self-test on loopback and the real clock: its real script as a process, and the real handlers over HTTP."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import boto3
import pytest

from stallwatch import Settings
from stallwatch.config.deployment import CHECK_FUNCTION_OUTPUT, DUE_INDEX, DUE_PARTITION, DUE_SORT, KEY, Deployment
from stallwatch.handlers import check, runtime, track
from stallwatch_cli.main import main
from stallwatch_cli.selftest import plan
from stallwatch_cli.selftest.assumptions import ASSUMPTIONS
from stallwatch_sandbox.server import serve
from tests.probe.real_jobs import linux_only

pytestmark = linux_only

PACE = plan.Pace(
    steps=4, step_every=0.3, threshold=2, stop_after=7, poll_every=0.2, probe_every=1, grace=20, start_within=20
)


class Context:
    function_name, memory_limit_in_mb, invoked_function_arn, aws_request_id = "check", 256, "arn", "request"

    def get_remaining_time_in_millis(self):
        return 120_000


def deploy(session):
    """The stack's resources, made directly: the CDK alone would take longer than the whole test."""
    keys = {KEY: "S", DUE_PARTITION: "S", DUE_SORT: "N"}
    index = [{"AttributeName": DUE_PARTITION, "KeyType": "HASH"}, {"AttributeName": DUE_SORT, "KeyType": "RANGE"}]
    session.client("dynamodb").create_table(
        TableName="runs",
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": kind} for name, kind in keys.items()],
        KeySchema=[{"AttributeName": KEY, "KeyType": "HASH"}],
        GlobalSecondaryIndexes=[{"IndexName": DUE_INDEX, "KeySchema": index, "Projection": {"ProjectionType": "ALL"}}],
    )
    queue = session.client("sqs").create_queue(QueueName="checks")["QueueUrl"]
    topic = session.client("sns").create_topic(Name="alerts")["TopicArn"]
    places = {"table": "runs", "queue_url": queue, "dead_letter_url": queue, "topic_arn": topic}
    deployment = Deployment(name="Stallwatch", stack="Stallwatch", settings=Settings(), **places)
    role = session.client("iam").create_role(RoleName="any", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
    session.client("lambda").create_function(
        FunctionName="check",
        Role=role,
        Runtime="python3.13",
        Code={"ZipFile": b"PK\x05\x06" + bytes(18)},
        Environment={"Variables": deployment.environment()},
    )
    template = {"Resources": {}, "Outputs": {"Check": {"Value": "check", "Description": CHECK_FUNCTION_OUTPUT}}}
    session.client("cloudformation").create_stack(StackName="Stallwatch", TemplateBody=json.dumps(template))
    session.client("s3").create_bucket(Bucket="training")
    return deployment, role


class Host:
    """Plays SageMaker's side of one job: runs its entry point, and ships its output, files and metrics."""

    def __init__(self, server, session, job, folder):
        self.server, self.job, self.folder = server, job, folder
        self.s3, self.uploaded = session.client("s3"), {}
        algorithm = job.details["AlgorithmSpecification"]
        synced = {"TensorBoardOutputConfig": "tensorboard-output", "CheckpointConfig": "checkpoints"}
        folders = {job.details[config]["LocalPath"]: folder / "synced" / name for config, name in synced.items()}
        arguments = [folders.get(each, each) for each in algorithm["ContainerArguments"]]
        environment = {**job.details["Environment"], "TRAINING_JOB_NAME": job.name, "TMPDIR": str(folder)}
        job.stop_takes = None
        server.sagemaker.set_status(job, "Training")
        command = [sys.executable, "-I", "-S", *algorithm["ContainerEntrypoint"][1:], *arguments]
        self.process = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        threading.Thread(target=self.ship_log, daemon=True).start()
        host = {"Dimensions": [{"Name": "Host", "Value": f"{job.name}/algo-1"}], "Timestamp": datetime.now(UTC)}
        points = [{"MetricName": f"{name}Utilization", "Value": 50, **host} for name in ("CPU", "Memory", "Disk")]
        session.client("cloudwatch").put_metric_data(Namespace="/aws/sagemaker/TrainingJobs", MetricData=points)

    def ship_log(self):
        with self.process.stdout as lines:
            for line in lines:
                self.server.logs.put(f"{self.job.name}/algo-1-1", line.rstrip())

    def tend(self):
        for file in self.folder.glob("synced/*/*"):
            if self.uploaded.get(file) != (body := file.read_bytes()):
                self.s3.put_object(Bucket="training", Key=f"{self.job.name}/{file.parent.name}/{file.name}", Body=body)
                self.uploaded[file] = body
        if self.job.status == "Stopping":
            self.process.terminate()
            assert self.process.wait(5) == 0
            self.server.sagemaker.set_status(self.job, "Stopped")


def play_aws(server, deployment, folder, done):
    session, events, host = boto3.Session(), [], None
    sqs, url = session.client("sqs"), deployment.queue_url
    server.sagemaker.on_change.append(lambda job: events.append(server.sagemaker.event(job)))
    try:
        while not done.wait(0.1):
            while events:
                track.handler(events.pop(0), Context())
            for each in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", []):
                record = {"messageId": each["MessageId"], "body": each["Body"], "eventSource": "aws:sqs"}
                assert check.handler({"Records": [record]}, Context()) == {"batchItemFailures": []}
                sqs.delete_message(QueueUrl=url, ReceiptHandle=each["ReceiptHandle"])
            if host:
                host.tend()
            elif server.sagemaker.jobs:
                host = Host(server, session, *server.sagemaker.jobs.values(), folder)
    finally:
        if host:
            host.process.kill()
            host.process.wait()


@pytest.mark.filterwarnings("ignore:Dimension 'service'")
def test_the_selftest_follows_its_real_script_to_the_stop(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(plan, "PACE", PACE)
    monkeypatch.setattr(runtime, "session", None)
    with serve() as server, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        session, done = boto3.Session(), threading.Event()
        deployment, role = deploy(session)
        for name, value in deployment.environment().items():
            monkeypatch.setenv(name, value)
        aws = pool.submit(play_aws, server, deployment, tmp_path, done)
        try:
            code = main(["selftest", "--role", role, "--bucket", "training", "--yes", "--json"])
        finally:
            done.set()
        aws.result()

        # The handlers print too.
        (report,) = (json.loads(line) for line in capsys.readouterr().out.splitlines() if '"left_behind"' in line)
        states = {each["assumption"]: each["state"] for each in report["assumptions"]}
        # An idle level takes whole minutes to measure.
        assert (code, states) == (3, {**dict.fromkeys(ASSUMPTIONS, "held"), "idle_level": "not_checked"}), report
        assert (report["left_behind"], server.sagemaker.jobs) == ([], {})
        assert session.client("sqs").list_queues()["QueueUrls"] == [deployment.queue_url]
        assert session.client("sns").list_subscriptions()["Subscriptions"] == []
        assert session.client("s3").list_objects_v2(Bucket="training")["KeyCount"] == 0
