"""The real CDK command line, the deployed zips, a real training process and the real clock, all on loopback."""

import json
from contextlib import ExitStack

import pytest
from moto.sns.models import sns_backends
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from stallwatch.config.deployment import STOPPED_REASON_TAG
from stallwatch_sandbox.job import training_request
from stallwatch_sandbox.server import serve
from tests.deployed.account import THRESHOLD, TRAINER, Account

pytest.importorskip("awslambdaric", reason="AWS's runtime client runs only on Linux")

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse")

# tests/rollout deploys the same settings from an export, and runs the same story.
SETTINGS = {"email": "me@example.com", "sms": "+15555550100"}


def test_a_deployed_watchdog_stops_and_restarts_the_hung_job_and_leaves_the_other(tmp_path):
    with serve() as server, ExitStack() as cleanup:
        account = Account(server, tmp_path, cleanup)
        file = tmp_path / "settings.toml"
        file.write_text('[[policies]]\nname = "zipped"\nmatch = { job_names = "hung" }\ntimezone = "Asia/Tokyo"')
        settings = {**SETTINGS, "restart_roles": training_request("any")["RoleArn"]}
        account.deploy("-c", f"settings_file={file}", *(f"--context={k}={v}" for k, v in settings.items()))
        email = stops_the_hung_job_and_leaves_the_other(account)
        restarts_the_stopped_job_which_resumes_and_completes(account)
    assert "policy zipped" in email
    assert " JST" in email


def stops_the_hung_job_and_leaves_the_other(account):
    hung, healthy = account.train("hung", steps=7), account.train("healthy", steps=1000)
    account.run(120, until=lambda: hung.status != "InProgress")
    account.run(THRESHOLD + 2)

    # moto took no message for itself: each would have been a call to Docker, and in the end a dead letter.
    [mapping] = account.of_type("Lambda::EventSourceMapping").values()
    queue = account.physical[mapping["EventSourceArn"]["Fn::GetAtt"][0]]
    account.sqs.send_message(QueueUrl=queue, MessageBody="probe")
    waiting = account.sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, AttributeNames=["All"])
    assert {each["Attributes"]["ApproximateReceiveCount"] for each in waiting["Messages"]} == {"1"}

    [stop] = account.sagemaker.stop_requests
    [events] = account.folder.glob("jobs/hung/*")
    assert (stop.job, stop.accepted, healthy.status) == ("hung", True, "InProgress")
    assert stop.at - events.stat().st_mtime >= THRESHOLD - 1  # S3's dates are whole seconds.
    assert STOPPED_REASON_TAG in hung.tags

    topics = sns_backends[account.id][account.region].topics.values()
    sent = {topic.arn: topic.sent_notifications for topic in topics}
    subscriptions = account.of_type("SNS::Subscription").values()
    [email] = [each for each in subscriptions if each["Protocol"] == "email"]
    [(_, message, subject, _, _)] = sent[account.physical[email["TopicArn"]["Ref"]]]
    assert "hung" in subject
    assert "hung" in json.loads(message)["email"]
    hung_line = len(TRAINER.read_text().splitlines())
    assert f"at trainer.py:{hung_line} in <module>" in json.loads(message)["email"]
    [phone] = [each for each in subscriptions if "FilterPolicy" in each]
    [(_, text, _, attributes, _)] = sent[account.physical[phone["TopicArn"]["Ref"]]]
    assert text.startswith("Stallwatch: hung was stopped")
    assert phone["FilterPolicy"]["audience"][0] in attributes["audience"]["Value"]
    return json.loads(message)["email"]


def restarts_the_stopped_job_which_resumes_and_completes(account):
    sagemaker = account.sagemaker
    assert not sagemaker.submissions
    account.processes["hung"].kill()
    sagemaker.set_status("hung", "Stopped")
    account.run(60, until=lambda: sagemaker.submissions)
    [submission] = sagemaker.submissions
    resumed = account.launch(sagemaker.jobs[submission.request["TrainingJobName"]])
    process = account.processes[resumed.name]
    account.run(60, until=lambda: process.poll() is not None)
    assert (process.returncode, resumed.status) == (0, "InProgress")
    sagemaker.set_status(resumed, "Completed")
    account.run(1)

    # It hung after step 7, and its last checkpoint was of step 6.
    [events] = account.folder.glob(f"jobs/{resumed.name}/*")
    assert [event.step for event in EventFileLoader(str(events)).Load() if event.step] == list(range(7, 14))
    topics = sns_backends[account.id][account.region].topics.values()
    subjects = {subject for topic in topics for _, _, subject, _, _ in topic.sent_notifications}
    assert subjects == {"Stallwatch: hung was stopped", "Stallwatch: hung was restarted"}
    assert len(sagemaker.submissions) == len(sagemaker.stop_requests) == 1
