/** ResNet, with basic or bottleneck blocks. ResNeXt and the wide ResNets differ only in their weights' shapes. */
import { z } from 'zod';
import type { Value } from '../../graph/graph.js';
import { channelsLast, pool } from '../../graph/maps.js';
import { add, relu, sameShape } from '../../graph/ops.js';
import type { Checkpoint } from '../checkpoint.js';
import type { ClassifierFamily, Network } from './family.js';
import { averaged, linear, normedConvolution, numbered, type Unit } from './layers.js';

/** Where a library keeps each layer. Everything counts from 0. */
interface ResNetLayout {
  readonly stem: Unit;
  unit(stage: number, block: number, index: number): Unit;
  shortcut(stage: number, block: number): Unit;
  readonly head: string;
  readonly stridesInFirstStage?: boolean;
  /** As in the first ResNet paper. Later ones stride in a bottleneck's 3×3 convolution. */
  readonly stridesFirst?: boolean;
}

const TIMM_RESNET: ResNetLayout = {
  stem: ['conv1', 'bn1'],
  unit: (stage, block, index) => [
    `layer${stage + 1}.${block}.conv${index + 1}`,
    `layer${stage + 1}.${block}.bn${index + 1}`,
  ],
  shortcut: (stage, block) => [`layer${stage + 1}.${block}.downsample.0`, `layer${stage + 1}.${block}.downsample.1`],
  head: 'fc',
};

const layer = (name: string): Unit => [`resnet.${name}.convolution`, `resnet.${name}.normalization`];

const TRANSFORMERS_RESNET: ResNetLayout = {
  stem: layer('embedder.embedder'),
  unit: (stage, block, index) => layer(`encoder.stages.${stage}.layers.${block}.layer.${index}`),
  shortcut: (stage, block) => layer(`encoder.stages.${stage}.layers.${block}.shortcut`),
  head: 'classifier.1',
};

function resNet(weights: Checkpoint, layout: ResNetLayout): Network {
  const kernelOf = ([name]: Unit): string => `${name}.weight`;

  function residualBlock(stage: number, block: number, x: Value): Value {
    const stride = block === 0 && (stage > 0 || layout.stridesInFirstStage) ? 2 : 1;
    const units = numbered(weights, (index) => kernelOf(layout.unit(stage, block, index)));
    const strided = units.length === 3 && !layout.stridesFirst ? 1 : 0;
    const branch = units.reduce(
      (y, index) =>
        normedConvolution(
          weights,
          layout.unit(stage, block, index),
          index > 0 ? relu(y) : y,
          index === strided ? stride : 1,
        ),
      x,
    );
    const projection = layout.shortcut(stage, block);
    const projects = weights.has(kernelOf(projection)) || !sameShape(x.shape, branch.shape);
    const shortcut = projects ? normedConvolution(weights, projection, x, stride) : x;
    if (!sameShape(shortcut.shape, branch.shape)) throw weights.misfit(kernelOf(projection));
    return relu(add(branch, shortcut));
  }

  return {
    logits(pixels) {
      let x = pool(relu(normedConvolution(weights, layout.stem, channelsLast(pixels), 2)), 3, 2);
      for (const stage of numbered(weights, (index) => kernelOf(layout.unit(index, 0, 0)))) {
        for (const block of numbered(weights, (index) => kernelOf(layout.unit(stage, index, 0)))) {
          x = residualBlock(stage, block, x);
        }
      }
      return linear(weights, layout.head, averaged(x));
    },
  };
}

const CONFIG = z.object({
  hidden_act: z.literal('relu').optional(),
  downsample_in_first_stage: z.boolean().default(false),
  downsample_in_bottleneck: z.boolean().default(false),
});

export const RESNET_50 = 'timm/resnet50.a1_in1k';

export const RESNET: ClassifierFamily = {
  shortNames: { resnet18: 'timm/resnet18.a1_in1k', resnet50: RESNET_50, resnext50: 'timm/resnext50_32x4d.a1h_in1k' },
  timm: {
    titles: ['ResNet', 'ResNeXt'],
    architectures: /^(resnet\d+|resnext\d+_\d+x\d+d|wide_resnet\d+_2)$/,
    pooling: 'avg',
    network: (weights) => resNet(weights, TIMM_RESNET),
  },
  transformers: {
    titles: ['ResNet'],
    modelType: 'resnet',
    processor: { crops: true, mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] },
    config: CONFIG.transform((config) => ({
      network: (weights: Checkpoint) =>
        resNet(weights, {
          ...TRANSFORMERS_RESNET,
          stridesInFirstStage: config.downsample_in_first_stage,
          stridesFirst: config.downsample_in_bottleneck,
        }),
    })),
  },
};
