import pytest

from stallwatch.model.phrases import iso
from tests.story import Story, watchdog


def test_idle_hosts_bring_an_alert_after_ten_minutes_and_a_stop_after_thirty():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(60, "idle")
    assert story.alerts == [("stalled", 32), ("stopped", 52)]
    assert story.stops == [52]
    assert story.job.tags["stallwatch:stopped-reason"] == "no progress for 32 min and the hosts are idle"


def gaining(story, gauge, points):
    return lambda: setattr(story, gauge, getattr(story, gauge) + points)


def test_memory_that_creeps_withdraws_the_stop_once_and_it_is_warned_of_anew_when_that_ends():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20)
        story.run(180, "idle", gaining(story, "memory", 0.03))
        assert (story.kinds, story.stops) == (["stalled", "stop_cancelled"], [])
        assert "memory or disk use of a host keeps changing" in story.email("stop_cancelled")
        story.run(50, "idle")
    assert story.kinds[2:] == ["stalled", "stopped"]


def test_one_jump_in_memory_only_puts_the_stop_back():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(14, "idle")
        story.run(1, "idle", gaining(story, "memory", 2)).run(45, "idle")
    assert (story.stops, "stop_cancelled" in story.kinds) == ([67], False)


def test_stopping_is_off_by_default_and_the_alert_repeats_every_four_hours():
    with watchdog() as aws:
        story = Story(aws).train(20).run(9 * 60, "idle")
    assert story.alerts == [("stalled", 32), ("stalled", 272), ("stalled", 512)]
    assert story.stops == []


def test_a_job_that_never_progressed_is_stopped_when_idle():
    with watchdog(stop=True) as aws:
        assert Story(aws, gpus=False).run(40, "idle").stops == [32]


@pytest.mark.parametrize(
    ("settings", "tags", "stops"),
    [
        ({}, {"action": "stop"}, [52]),
        ({"stop": True}, {"action": "alert"}, []),
        ({"stop": True, "allow_stop": False}, {"action": "stop"}, []),
        ({"stop": True}, {"watch": "off"}, []),
        ({"stop": True, "watch": "tagged"}, {}, []),
        ({"stop": True, "watch": "tagged"}, {"watch": "on"}, [52]),
        ({"stop": True, "watch": "tagged"}, {"snooze-until": "2020-01-01T00:00Z", "threshold": ""}, []),
        ({"stop": True, "job_prefixes": "other"}, {"watch": "on"}, []),
        ({"stop": True, "idle_stop_after": "45m"}, {}, [67]),
        ({"stop": True, "countdown": "40m"}, {}, [72]),
    ],
)
def test_settings_and_tags_decide_whether_and_when_an_idle_job_is_stopped(settings, tags, stops):
    with watchdog(**settings) as aws:
        assert Story(aws, tags=tags).train(20).run(70, "idle").stops == stops


def test_an_idle_pause_that_the_run_came_back_from_triples_into_the_next_stop():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(25, "idle").train(15).run(120, "idle")
    assert story.kinds == ["stalled", "recovered", "stalled", "stopped"]
    assert story.stops == [60 + 3 * 25 + 2]


def test_patience_is_three_times_the_longest_gap():
    with watchdog() as aws:
        story = Story(aws).train(20).run(24, "training").train(16).run(120, "training")
    assert story.alerts == [("stalled", 60 + 3 * 25)]


@pytest.mark.parametrize(("trained", "patience"), [(6, 3 * 21), (21, 3 * 21), (22, 30)])
def test_the_wait_for_first_progress_is_a_gap_until_progress_has_lasted_as_long(trained, patience):
    with watchdog() as aws:
        story = Story(aws).run(20, "one core").train(trained).run(90, "training")
    assert story.alerts == [("stalled", 20 + trained + patience)]


def test_log_that_was_passed_over_is_not_a_wait_for_first_progress():
    with watchdog() as aws:
        job = aws.add_past_job("job", created=-4 * 3600)
        for step in range(2000):
            job.log(f"step {step} loss 0.{step}", at=step / 10 - 200)
        aws.run_for(3600)
    assert [(message.kind, round(message.t / 60)) for message in job.messages] == [("stalled", 30)]


def test_patience_has_a_ceiling():
    with watchdog(max_patience="40m") as aws:
        story = Story(aws).train(20).run(24, "training").train(16).run(60, "training")
    assert story.alerts == [("stalled", 100)]


@pytest.mark.parametrize(("opted_in", "stops"), [(True, [110]), (False, [])])
def test_spinning_hosts_are_stopped_only_with_their_own_opt_in(opted_in, stops):
    with watchdog(stop=True, stop_spinning=opted_in) as aws:
        story = Story(aws, hosts=2).train(20).run(120, "spinning")
    assert story.alerts[0] == ("stalled", 32)
    assert story.stops == stops


def test_a_busy_minute_after_the_alert_saves_a_spinning_job():
    with watchdog(stop=True, stop_spinning=True) as aws:
        assert Story(aws).train(20).run(50, "spinning").run(1, "training").run(200, "spinning").stops == []


def test_spinning_proves_nothing_if_the_logs_showed_progress_only_briefly():
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws).train(8).run(200, "spinning")
    assert (story.kinds, story.stops) == (["stalled"], [])


def test_spinning_proves_nothing_if_the_logs_fell_silent_long_before_tensorboard():
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws, tensorboard=True).train(15)
        story.run(60, "spinning", story.scalar).run(200, "spinning")
    assert (story.kinds, story.stops) == (["stalled"], [])


def test_a_job_told_it_would_be_left_alone_gets_a_warning_before_it_is_stopped():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(60, "one core").run(60, "idle")
    assert story.kinds == ["stalled", "stalled", "stopped"]
    assert "will not be stopped" in story.job.messages[0].email
    assert "will be stopped at" in story.job.messages[1].email
    assert story.stops == [112]


def test_lines_with_new_numbers_put_the_stop_back_but_not_the_alert():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20)
        story.run(60, "idle", lambda: story.job.log(f"merged {story.random.randrange(10**6)} of the things"))
        story.run(60, "idle")
    assert story.alerts == [("stalled", 32), ("stalled", 95), ("stopped", 110)]
    assert "will not be stopped" in story.job.messages[0].email


def test_remote_debugging_rules_out_an_automatic_stop():
    with watchdog(stop=True) as aws:
        story = Story(aws, RemoteDebugConfig={"EnableRemoteDebug": True}).train(20).run(90, "idle")
    assert story.stops == []
    assert "remote debugging" in story.email("stalled")


def test_the_countdown_starts_afresh_when_a_snooze_ends():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(20, "idle")
        story.tag("snooze-until", iso(aws.now + 6 * 3600))
        story.run(400, "idle")
    assert story.alerts == [("stalled", 32), ("stop_cancelled", 42), ("stalled", 400), ("stopped", 415)]


def test_the_clock_runs_only_in_training_and_starts_again_after_a_spot_restart():
    with watchdog(stop=True) as aws:
        story = Story(aws, EnableManagedSpotTraining=True).train(20).run(20, "idle")
        story.job.set_status("Interrupted")
        story.run(60, None).job.set_status("Training")
        story.run(60, "idle")
    assert story.alerts == [("stalled", 32), ("stop_cancelled", 40), ("stalled", 112), ("stopped", 132)]


def test_hosts_that_go_back_to_work_teach_a_pause_and_void_its_warning_with_no_progress_shown():
    with watchdog(stop=True) as aws:
        story = Story(aws).run(20, "idle").run(160, "training").run(90, "idle")
    assert [alert for alert in story.alerts if alert[0] != "blind"] == [
        ("stalled", 12),
        ("stop_cancelled", 32),
        ("stalled", 180 + 30 + 2),
        ("stopped", 242),
    ]


def test_a_warning_about_one_idle_pause_does_not_serve_for_the_next():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(14, "idle").run(100, "training").run(60, "idle")
    assert story.alerts == [("stalled", 32), ("stop_cancelled", 52), ("stalled", 142), ("stopped", 178)]


def test_one_spike_in_a_hang_is_not_a_pause_that_the_run_came_back_from():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(25, "idle").run(1, "one core").run(60, "idle")
    assert story.alerts == [("stalled", 32), ("stalled", 52), ("stopped", 78)]
    assert "in 26 min" in story.email("stalled")


def test_a_recovery_just_before_a_spot_interruption_is_told_and_learned():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(24, "idle").train(2)
        story.job.set_status("Interrupted")
        story.run(4, None).job.set_status("Training")
        story.train(20).run(90, "idle")
    assert story.kinds == ["stalled", "recovered", "stalled", "stopped"]
    assert story.stops[0] >= 70 + 3 * 24


@pytest.mark.parametrize(("ending", "kinds"), [("Completed", ["stalled", "recovered"]), ("Stopping", ["stalled"])])
def test_last_minute_progress_is_a_recovery_unless_the_job_is_being_stopped(ending, kinds):
    with watchdog() as aws:
        story = Story(aws).train(20).run(24, "idle").train(2)
        story.job.set_status(ending)
        assert story.run(10, None).kinds == kinds


def test_a_log_too_dense_to_read_whole_still_proves_how_long_it_showed_progress():
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws)
        story.run(13, "training", *[story.step] * 300).run(100, "spinning")
    assert story.stops == [103]


def test_a_log_group_that_vanishes_is_not_silence():
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws).train(30)
        aws.fail("logs", "ResourceNotFoundException")
        story.run(150, "spinning", story.step)
    assert (story.kinds, story.stops) == (["blind"], [])


def test_while_sagemaker_cannot_be_asked_a_stall_is_told_but_not_stopped():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20)
        aws.fail("sagemaker", "ThrottlingException", until=120 * 60)
        story.run(120, "idle")
    assert story.alerts[0] == ("stalled", 32)
    assert story.kinds == ["stalled", "blind", "stop_cancelled", "stalled", "stopped"]
    assert story.stops[0] >= 120 + 15


@pytest.mark.parametrize(
    ("prefix", "written", "stops"),
    [("run1", "run1/{}", []), ("run1", "run1{}.png", []), ("beat.txt", "beat.txt", []), ("run1", "run10/{}", [32])],
)
def test_a_tagged_prefix_may_name_a_folder_or_a_file_but_not_a_namesake(prefix, written, stops):
    with watchdog(stop=True) as aws:
        story = Story(aws, tags={"prefix": f"s3://training/{prefix}"})
        story.run(60, "idle", lambda: aws.s3.put(f"s3://training/{written.format(int(aws.t))}", str(aws.t).encode()))
    assert story.stops == stops
