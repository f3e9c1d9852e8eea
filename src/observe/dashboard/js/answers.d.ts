// What the dashboard reads of the API's answers. Rates are bytes a second.

export type Policy = "cloud" | "fog" | "rcs" | "soo" | "adaptive";
export type Pin = "cloud" | "auto" | "fog";
export type Direction = "replicate" | "withdraw" | "adjust";
export type Moves = Record<Direction, number>;

export interface Status {
  policy: Policy;
  hard_cap: boolean;
  uplink_min: number;
  uplink_max: number;
  outlook: Outlook;
  job: string;
  fogs: Fog[];
  edges: Edge[];
  expected_edges: number;
  queries: Query[];
  moves: Moves;
  decisions: Decision[];
  job_changes: { number: number; at_seconds: number; summary: string }[];
  full_disk: string | null;
  counters: { checkpoints: number };
  state_bytes: number;
  journal_bytes: number;
  done: boolean;
  sinks: Sink[];
  topics: TopicsStatus;
}

export interface Sink {
  query: string;
  target: string;
  queued_bytes: number;
  limit_bytes: number;
  stalled: string | null;
  dead_letters: number;
}

export interface Outlook {
  measured: number;
  predicted: number;
  least_budget: number | null;
  link_capacity: number | null;
  fogs: FogOutlook[];
}

export interface FogOutlook {
  name: string;
  input: number;
  saved: number;
  measured: number;
  cpu_share: number;
  memory_share: number;
  link_capacity: number | null;
}

export interface Fog {
  name: string;
  connected: boolean;
  pin: Pin;
  cut: number[];
  backlog_bytes: number;
  quota: Quota | null;
}

export interface Quota {
  limit_bytes: number;
  used_bytes: number;
  projected_bytes: number;
  month_end: number;
  is_used_up: boolean;
}

export interface Edge {
  name: string;
  state: "connected" | "disconnected" | "overdue" | "forgotten" | "finished";
  fog: string | null;
  watermark: number | null;
  late_rows: number;
  rejected_rows: number;
  seconds_since_rejection: number | null;
  rejection_reason: string | null;
  cut_off_by: string | null;
  owes: string[];
  is_disk_full: boolean;
}

export interface Query {
  name: string;
  at_edge: boolean;
  rows: number;
  late_rows: number;
  set_aside_rows: number;
  corrections: number;
  awaits_correction: boolean;
  complete_through: number | null;
  owed: string[];
  watermark: number | null;
  held_by: string | null;
  stopped: string | null;
}

export interface Decision {
  number: number;
  at_seconds: number;
  fog: string;
  direction: Direction;
  reason: string;
}

export interface TopicsStatus {
  brokers: { name: string; connected: boolean }[];
  topics: Topic[];
  moves: number;
  decisions: TopicMove[];
}

export interface Topic {
  name: string;
  broker: string | null;
  moving: boolean;
  pinned_to: string | null;
  rate: number;
  target_seconds: number;
  p90_seconds: number | null;
  miss: { at_seconds: number; p90_seconds: number } | null;
}

export interface TopicMove {
  number: number;
  at_seconds: number;
  topic: string;
  to: string;
  reason: string;
}

export interface Graph {
  fingerprint: string;
  /** In topological order. An operator's `id` is its index. */
  operators: Operator[];
  grep: number[];
  /** `null` if there are too many to list. */
  cuts: { fog: number[]; uplink: number[] }[] | null;
  at_edge?: Graph;
}

export interface Operator {
  id: number;
  kind: string;
  label: string;
  inputs: number[];
  columns: { name: string; type: string }[];
}

export interface Past {
  now_seconds: number;
  step_seconds: number;
  points: Point[];
}

export interface Point {
  at_seconds: number;
  measured: number;
  peak: number;
  input: number;
  min: number;
  max: number;
  moves: Moves;
}

export interface LatencyPast {
  now_seconds: number;
  target_seconds: number;
  points: [at_seconds: number, p90_seconds: number | null][];
}

export interface Column {
  name: string;
  type: string;
  numeric: boolean;
}

export interface Rows {
  columns: Column[];
  rows: (string | null)[][];
  /** Indexes of rows, as is the next. */
  provisional: number[];
  corrected: number[];
  is_live_table: boolean;
  table_rows: number | null;
}

export interface Catalog {
  tables: Table[];
  definitions: { name: string; kind: "table" | "view" | "query"; sql: string }[];
}

export interface Table {
  name: string;
  is_lookup: boolean;
  event_time: string | null;
  columns: Column[];
}

export type Verdict<T> = (T & { problem?: undefined }) | { problem: Problem };

export interface Problem {
  /** Set by the page, if it is the request that failed and another might not. */
  mayPass?: boolean;
  message: string;
  help: string | null;
  place: [line: number, column: number] | null;
}

export interface Outcome {
  queries: string[];
  changes_job: boolean;
  added: string[];
  renamed: string[];
  reset: string[];
  plan: Graph;
}

export interface Preview {
  samples: Sample[];
  queries: (Rows & { name: string; total: number })[];
  failures: number;
}

export interface Sample {
  table: string;
  rows: number;
  bytes: number;
  edges: string[];
  unanswered: number;
  age_seconds: number;
}
