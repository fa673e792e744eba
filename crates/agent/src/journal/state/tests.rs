use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::journal::parse;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_template::model::Section;

const SECTIONS: [Section; 6] =
    [Section::Files, Section::Commands, Section::Sources, Section::Files, Section::Commands, Section::Services];

/// A run with no arguments and a plan of `SECTIONS`, in the boot `first`.
fn planned() -> Run {
    let fixture = include_str!("../../../../../tests/fixtures/journal-1.jsonl").lines().next().unwrap();
    let mut header = parse(fixture.as_bytes(), Path::new("fixture")).unwrap().unwrap().header;
    let request = header.request.as_mut().unwrap();
    (request.stack, request.origin) = (None, cfn_boot_runtime::origin::Origin::Automatic);
    let mut run = Run::new(header);
    let steps = SECTIONS.map(|section| Label { config: "c".into(), section, name: "n".into() }).into();
    run.take(Record::Planned(Planned { steps, metadata: Some("private".into()), ..Planned::default() }));
    run
}

fn after(records: impl IntoIterator<Item = Record>) -> Run {
    let mut run = planned();
    records.into_iter().for_each(|record| run.take(record));
    run
}

fn started(step: usize) -> Record {
    Record::StepStarted { step }
}

fn finished(step: usize) -> Record {
    Record::StepFinished { step, result: StepResult::Changed, seconds: 0.0 }
}

fn resumed(boot: &str) -> Record {
    Record::Resumed { boot_id: Some(boot.into()) }
}

fn decided(code: u8) -> Record {
    Record::Decided(Outcome { at: 0.0, failure: (code != 0).then(|| Failure::with_code(code, "why")), step: None })
}

fn receipt(receipt: Receipt) -> Record {
    Record::Delivery(Delivery { target: TargetKind::Stack, receipt, detail: String::new() })
}

/// The step that comes next, after the command at step 1 has recorded `reboot`.
fn step_after_command(reboot: Record, ending: &[Record]) -> usize {
    after([&[started(0), finished(0), started(1), reboot], ending].concat()).starting_point().step
}

#[test]
fn a_command_that_reboots_is_done_only_if_it_ended_well_or_a_boot_followed() {
    let next = |ending: &[Record]| step_after_command(Record::Rebooting { step: 1 }, ending);
    assert_eq!(next(&[resumed("first")]), 1);
    assert_eq!(next(&[resumed("first"), resumed("second")]), 1, "that boot did not follow the command");
    assert_eq!(next(&[resumed("second")]), 2);
    assert_eq!(next(&[finished(1), resumed("first")]), 2);
}

#[test]
fn a_command_that_may_reboot_is_done_only_if_a_shutdown_was_seen() {
    let next = |ending: &[Record]| step_after_command(Record::MayReboot { step: 1 }, ending);
    let suspended = || Record::Suspended { interruption: Some(Failure::new("cut")) };
    assert_eq!(next(&[resumed("second")]), 1, "a power loss");
    assert_eq!(next(&[suspended(), resumed("second")]), 2);
    assert_eq!(next(&[suspended(), resumed("first")]), 1, "no boot followed");
    assert_eq!(next(&[started(1), suspended(), resumed("second")]), 1, "it had failed by itself");
    assert_eq!(next(&[resumed("second"), suspended(), resumed("third")]), 1, "it had not been started again");
}

#[test]
fn files_since_the_last_sync_are_repeated_after_a_reboot_only() {
    let files = || (0..4).flat_map(|step| [started(step), finished(step)]);
    assert_eq!(after(files().chain([resumed("first")])).starting_point().step, 4);
    assert_eq!(after(files().chain([resumed("second")])).starting_point().step, 2);
    assert_eq!(after(files().chain([started(4), resumed("second")])).starting_point().step, 4);
}

#[test]
fn interruptions_are_counted_for_each_step_and_a_handover_is_none() {
    assert_eq!(after([started(1), resumed("a"), started(1), resumed("b")]).interruptions(), 2);
    assert_eq!(after([started(1), resumed("a"), finished(1), started(4), resumed("b")]).interruptions(), 1);
    let mut detached = Run::new(planned().header);
    [Record::Detached, resumed("first")].into_iter().for_each(|record| detached.take(record));
    assert_eq!(detached.interruptions(), 0);
}

#[test]
fn an_unknown_target_keeps_the_signal_pending_and_nobody_does_not() {
    assert!(after([decided(0)]).is_pending());
    assert!(!after([Record::Located { resource: None }, decided(0)]).is_pending());
    assert_eq!(after([decided(0), receipt(Receipt::Pending)]).exit_code(), Some(exit::UNDELIVERED));
    assert_eq!(after([decided(7), receipt(Receipt::Pending)]).exit_code(), Some(7));
    assert!(!after([decided(0), receipt(Receipt::Pending), receipt(Receipt::Delivered)]).is_pending());
}

fn any_record() -> impl Strategy<Value = Record> {
    let resource = Resource { stack: "web".into(), name: "Server".into() };
    // One step number is beyond the plan, as in a damaged journal.
    let step = || 0..=SECTIONS.len();
    prop_oneof![
        step().prop_map(started),
        step().prop_map(finished),
        step().prop_map(|step| Record::Rebooting { step }),
        step().prop_map(|step| Record::MayReboot { step }),
        step().prop_map(|step| Record::Changing { step, packages: Vec::new() }),
        "[ab]".prop_map(|boot| resumed(&boot)),
        (0..3_u8).prop_map(decided),
        any::<bool>().prop_map(move |is_found| Record::Located { resource: is_found.then(|| resource.clone()) }),
        prop::sample::select(vec![Receipt::Delivered, Receipt::NobodyWaiting, Receipt::Pending]).prop_map(receipt),
        Just(Record::Suspended { interruption: Some(Failure::new("cut")) }),
    ]
}

fn stored(records: &[Record]) -> String {
    records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_undoes_a_finished_command_or_the_first_outcome(records in prop::collection::vec(any_record(), 0..30)) {
        let (mut run, mut commands, mut outcome) = (planned(), Vec::new(), None);
        for record in records {
            match &record {
                Record::StepFinished { step, .. } if SECTIONS.get(*step) == Some(&Section::Commands) => commands.push(*step),
                Record::Decided(first) if outcome.is_none() => outcome = Some(first.clone()),
                _ => {}
            }
            run.take(record);
            prop_assert!(commands.iter().all(|step| *step < run.starting_point().step));
            prop_assert_eq!(&run.outcome, &outcome);
        }
    }

    #[test]
    fn the_summary_keeps_the_result_and_drops_the_metadata(records in prop::collection::vec(any_record(), 0..30)) {
        let run = after(records.into_iter().chain([decided(0)]));
        let text = stored(&run.summary());
        let read = parse(text.as_bytes(), Path::new("summary")).unwrap().unwrap();
        prop_assert!(!text.contains("private"));
        prop_assert_eq!((read.exit_code(), read.undelivered()), (run.exit_code(), run.undelivered()));
        prop_assert_eq!((&read.stack_target, &read.finished), (&run.stack_target, &run.finished));
    }

    #[test]
    fn a_torn_last_line_reads_as_if_it_were_absent(records in prop::collection::vec(any_record(), 1..12), cut in 2..12_usize) {
        let all = [&[Record::Started(planned().header.into())], &records[..]].concat();
        let read = |text: &str| format!("{:?}", parse(text.as_bytes(), Path::new("journal")).unwrap());
        let whole = stored(&all);
        prop_assert_eq!(read(&whole[..whole.len() - cut]), read(&stored(&all[..all.len() - 1])));
    }
}
