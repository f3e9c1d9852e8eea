use arrow_array::StringArray;
use fogline_operators::Batch;

use super::*;
use crate::protocol::progress::Position;

#[test]
fn a_batch_that_grows_past_the_message_limit_is_forwarded_raw() {
    let sql = "CREATE TABLE t (s VARCHAR); INSERT INTO wide SELECT s AS a, s AS b, s AS c FROM t;";
    let job = Arc::new(crate::sql::compile(sql).unwrap());
    let loaded = LoadedJob {
        job: job.clone(),
        lookups: Default::default(),
    };
    let stopwatch = Stopwatch {
        cpu_time: || Duration::ZERO,
        speed: 1.0,
    };
    let mut pipeline = Pipeline::new(Duration::ZERO, &loaded, stopwatch).unwrap();
    let (cut, counters) = (job.grep().full_cut(), &mut FogCounters::default());
    pipeline.attach(0, Progress(vec![Position::START]));
    pipeline.set_cut(cut.clone(), counters);
    pipeline.take_messages();

    let text = StringArray::from(vec!["x".repeat(MAX_STEP_BYTES / 20); 10]);
    let columns = bytes::Bytes::from(columns::encode(&Batch::new(vec![Arc::new(text)], 10)));
    let record = Record {
        table: job.tables()[0].key,
        rows: 10,
        columns: columns.clone(),
        watermarks: Vec::new(),
        stamp: Default::default(),
    };
    pipeline.push(0, 1, record, counters);

    let raw = Step {
        slot: 0,
        seq: 1,
        watermarks: Vec::new(),
        stamp: Default::default(),
        outputs: vec![(0, columns)],
    };
    let expected = [
        FogToCloud::Cut(OpSet::new()),
        FogToCloud::Step(raw),
        FogToCloud::Cut(cut),
    ];
    assert_eq!(pipeline.take_messages(), expected);
}
