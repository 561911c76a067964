/** The files by which the layouts are known, both to the cache and to the readers. */

export const OPEN_CLIP_CONFIG = 'open_clip_config.json';
export const OPEN_CLIP_WEIGHTS = ['open_clip_model.safetensors', 'open_clip_pytorch_model.safetensors'];
/** sentence-transformers' list of a model's steps. */
export const MODULES = 'modules.json';
