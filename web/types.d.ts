// What the page uses of the server's replies, which docs/openapi.json describes in full.

interface Props {
  model_alias: string;
  is_sleeping: boolean;
  modalities: { vision: boolean };
  default_generation_settings: { n_ctx: number };
}

interface Entry {
  id: string;
  bytes: number;
  tokens: number;
  hash: string;
  for: "chat" | "completion";
  cached: boolean;
  cached_tokens: number;
  cached_in: string[];
  updated_at: number;
}

interface PromptProgress {
  total: number;
  cache: number;
  processed: number;
  time_ms: number;
}

interface Timings {
  cache_n: number;
  prompt_n: number;
  prompt_ms: number;
  cache: { source: string; reason: string; restore_ms: number };
}

interface Chunk {
  choices?: { delta: { content?: string; reasoning_content?: string }; finish_reason: string | null }[];
  prompt_progress?: PromptProgress;
  timings?: Timings;
  error?: { message: string };
}

interface Tier {
  bytes: number;
  budget: number | null;
}

interface Sums {
  requests: number;
  reused_tokens: number;
  read_tokens: number;
  saved_ms: number;
}

interface Minute extends Sums {
  time: number;
}

interface Branch {
  parent: number | null;
  begin: number;
  end: number;
  text: string;
  documents: string[];
  checkpoints: number;
  pins: number;
  truncated: boolean;
}

interface Difference {
  before: string;
  sent: string;
  known: string;
}

interface Lookup {
  time: number;
  route: string;
  finished: boolean;
  prompt_tokens: number;
  reused_tokens: number;
  matched: number;
  source: string;
  reason: string;
  prompt_ms: number;
  difference: Difference | null;
}

interface CacheReport {
  ram: Tier;
  disk: Tier;
  tree: Branch[];
  read_ms_per_token: number | null;
  totals: Sums;
  timeline: Minute[];
  requests: Lookup[];
}

// TypeScript's own declarations lack this.
interface Window {
  trustedTypes?: {
    createPolicy<Rules>(name: string, rules: Rules): Rules;
  };
}
