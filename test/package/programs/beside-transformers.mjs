// Loads two libraries in the order given, has each embed a photo after each load, and prints the embeddings.
// Usage: beside-transformers.mjs CLIP_EXPORT PHOTO FIRST SECOND
const [model, photo, ...order] = process.argv.slice(2);

const LOADERS = {
  async ragproof() {
    const retriever = await (await import('ragproof')).loadRetriever(model);
    return async () => [...(await retriever.embedImages([photo]))[0]];
  },
  async transformers() {
    // Its ONNX Runtime is a second copy, so the addon's own opt-out may come too late for it.
    process.env.ORT_DISABLE_TELEMETRY = '1';
    const { AutoImageProcessor, CLIPVisionModelWithProjection, env, RawImage } = await import(
      '@huggingface/transformers'
    );
    env.allowRemoteModels = false;
    const processor = await AutoImageProcessor.from_pretrained(model);
    const tower = await CLIPVisionModelWithProjection.from_pretrained(model, { dtype: 'fp32' });
    return async () => [...(await tower(await processor(await RawImage.read(photo)))).image_embeds.normalize().data];
  },
};

const loaded = new Map();
const results = { ragproof: [], transformers: [] };
for (const next of order) {
  loaded.set(next, await LOADERS[next]());
  for (const [name, embed] of loaded) results[name].push(await embed());
}
console.log(JSON.stringify(results));
