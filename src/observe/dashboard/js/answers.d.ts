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
  counters: { checkpoints: number };
  state_bytes: number;
  journal_bytes: number;
  done: boolean;
  sinks: Sink[];
  topics: TopicsStatus;
}

export interface Sink {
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
  brokers: { name: string }[];
  topics: Topic[];
  moves: number;
  decisions: TopicMove[];
}

export interface Topic {
  name: string;
  broker: string | null;
  moving: boolean;
  pinned: boolean;
  rate: number;
  target_seconds: number;
  p90_seconds: number | null;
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

export interface Rows {
  columns: { name: string; type: string; numeric: boolean }[];
  rows: (string | null)[][];
}
