//! Tables, queried with SQL.

use serde_json::{Value, json};

use super::{Demo, HOSTILE_TEXT, NUMBERS, installed};
use crate::run::{Printed, command};

fn ask(demo: &Demo, query: &str) -> Value {
    // A slow query would draw its progress on standard output.
    let program = "import duckdb, json, sys; duckdb.sql('set enable_progress_bar = false'); \
                   print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    command(installed("bin/python"), &demo.0, "-c").args([program, query]).json()
}

#[test]
#[ignore = "needs DuckDB"]
fn calls_join_their_callers_and_hold_every_instruction() {
    let demo = Demo::new("parquet-calls");
    for trace in ["perf", "arm64"] {
        demo.export("calls.parquet", &format!("parquet {trace}.data"));
        let callers = "select c.symbol, p.symbol, count(*) from 'calls.parquet' c \
             join 'calls.parquet' p on c.parent_id = p.id where p.symbol in ('fill', 'count_primes') \
             and c.began = 'call' and c.ended = 'return' and c.depth = 3 group by all order by all";
        let expected = [(HOSTILE_TEXT, "fill", NUMBERS), ("is_prime", "count_primes", NUMBERS)];
        assert_eq!(ask(&demo, callers), json!(expected));
        let totals = "select sum(self_instructions), max(instructions), count(call_time) > 0 \
                      from 'calls.parquet'";
        let all = &demo.truth(trace)["instructions"];
        assert_eq!(ask(&demo, totals), json!([[all, all, trace == "perf"]]));
    }
}

#[test]
#[ignore = "needs DuckDB"]
fn there_is_a_row_for_each_taken_branch() {
    let demo = Demo::new("parquet-branches");
    for trace in ["perf", "arm64"] {
        demo.export("branches.parquet", &format!("parquet --table branches {trace}.data"));
        let counts = "select count(*) filter (kind in ('conditional', 'jump', 'call', 'return')), \
             count(*) filter (kind = 'call' and symbol = 'count_primes' and to_symbol = 'is_prime'), \
             count(*) filter (to_symbol = '[unknown]') from 'branches.parquet'";
        assert_eq!(ask(&demo, counts), json!([[demo.truth(trace)["taken_branches"], NUMBERS, 0]]));
    }
    demo.export("branches.parquet", &format!("parquet --table branches {}", demo.eventful()));
    let rows = ask(&demo, "select kind, to_ip from 'branches.parquet' order by id");
    let (start, jump) = (|ip| json!(["trace_begin", ip]), |ip| json!(["jump", ip]));
    let (gap, error) = (json!(["gap", null]), json!(["error", null]));
    let expected = [start(0x1000), jump(0x1005), gap, start(0x1005), jump(0x9000), error];
    assert_eq!(rows.as_array().unwrap()[..expected.len()], expected);
}

#[test]
#[ignore = "needs DuckDB"]
fn shards_form_a_data_set_with_the_rows_of_the_whole() {
    let demo = Demo::new("parquet-shards");
    // Only the order of branches' numbers is kept.
    let renumbered = "* replace (row_number() over (order by id) as id)";
    for (table, trace, count, columns) in [
        ("calls", "perf", 3, "*"),
        ("calls", "arm64", 4, "*"),
        ("branches", "guests", 3, renumbered),
        ("branches", "arm64", 16, renumbered),
    ] {
        let arguments = format!("parquet --table {table} --guest-code {trace}.data");
        demo.export("whole.parquet", &arguments);
        let shards: Vec<_> = (1..=count).map(|number| format!("{number}/{count}")).collect();
        for (index, shard) in shards.iter().enumerate() {
            let file = format!("{table}-{trace}-{index:02}.parquet");
            demo.export(&file, &format!("{arguments} --shard {shard}"));
        }
        let (set, whole) = (format!("'{table}-{trace}-*.parquet'"), "'whole.parquet'");
        let query = format!(
            "with parts as (select {columns} from {set}) select \
             (select count(*) from (from parts except all from {whole})), \
             (select count(*) from (from {whole} except all from parts)), \
             (select count(distinct id) = count(*) and count(distinct filename) > 2 from {set}), \
             (select list(column_type) from (describe from {set})) \
               = (select list(column_type) from (describe from {whole})), \
             (select list(decode(value) order by file_name) from parquet_kv_metadata({set}) \
               where key = 'auxtrace.shard')"
        );
        assert_eq!(ask(&demo, &query), json!([[0, 0, true, true, shards]]), "{arguments}");
    }
    let recordings = "select count(*) from parquet_kv_metadata('*-*.parquet') \
                      where key = 'auxtrace.recording' group by value order by all";
    assert_eq!(ask(&demo, recordings), json!([[3], [3], [20]]));
}
