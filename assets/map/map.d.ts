// Types of the trajectory map. dld_core/web/endpoints/trajectories.py produces the responses.

/** An x and a y, in CSS pixels or in map coordinates. Map coordinates run from 0 to 1. */
type Position = [number, number];

interface MapRun {
  id: number;
  title: string;
  has_injected_noise: boolean;
  has_label_trajectory: boolean;
  /** Only the active run accepts decisions. */
  is_active: boolean;
}

interface MapView {
  projection: string;
  space: string;
  scores: string;
  color_by: string;
  filter: Filter;
}

/** The center of the viewport in map coordinates, and its magnification. */
interface Camera {
  x: number;
  y: number;
  zoom: number;
}

/** The state that the panes of a scene share. */
interface MapState {
  /** The playback position. It runs from 0 to 1, because two runs may differ in their frame count. */
  progress: number;
  isPlaying: boolean;
  /** Whether a drag without Shift pans, rather than drawing a lasso. */
  isPanMode: boolean;
  camera: Camera;
  hiddenCategoryIds: Set<number>;
  highlightedCategoryId: number | null;
  highlightedFlow: Flow | null;
  selectedSampleIds: Set<number> | null;
}

/** A class and its position. `id` survives changes to other classes, and 0 stands for "no class". */
interface MapClass {
  id: number;
  name: string;
  color: string;
  x: number;
  y: number;
}

/** The samples that share a given label and a different suggestion. Its classes have positions in label space only. */
interface Flow {
  given: MapClass;
  suggested: MapClass;
  count: number;
  unreviewed_count: number;
}

/** A legend entry. If points are colored by class, `id` is the class id. */
interface Category {
  id: number;
  name: string;
  color: string;
  /** Distinguishes categories that share a color. */
  marker_index: number;
  sort_index: number;
  /** The number of samples in each frame. */
  counts: number[];
}

/** Arrays are Base64-encoded. A per-frame list has a single entry if all frames are equal. */
interface PointsResponse {
  sample_ids: string;
  positions: string[];
  category_ids: string[];
  is_uncertain: string[];
  /** The number of points with a suggested change. They are last in the arrays. */
  flagged_count: number;
  /** The number of samples that match the filter, drawn or not. */
  matching_count: number;
  frames: { name: string; step: number }[];
  /** False for a run that stored only the mean prediction over its steps. */
  has_step_predictions: boolean;
  categories: Category[];
  classes: MapClass[];
  /** The radius of a class's disc in label space, and 0 in feature space. */
  class_radius: number;
  /** The largest flows, in descending order. */
  flows: Flow[];
  flow_count: number;
}

/** One class's values in one sample's reverse process. Only the `y_t` arrays have a value for step 0. */
interface ClassCurves {
  name: string;
  color: string;
  mean_y_0: number[];
  y_0_by_start: number[][];
  y_t: number[];
  directional: number[];
  random: number[];
}

interface SampleTrajectory {
  steps: number[];
  classes: ClassCurves[];
  description: string;
  /** Null for a run that has not stored it. */
  from_label: LabelTrajectory | null;
}

/** y_t of a reverse process that starts at the given label. */
interface LabelTrajectory {
  classes: { name: string; color: string; values: number[] }[];
  description: string;
}

interface ApiResponses {
  get_map_status: { is_ready: boolean; is_job_running: boolean };
  get_map_points: PointsResponse;
  select_polygon: { sample_ids: number[] };
  select_flow: { sample_ids: number[] };
  select_category: { sample_ids: number[] };
  get_sample_paths: { paths: Record<number, string> };
  get_sample_trajectory: SampleTrajectory;
}
