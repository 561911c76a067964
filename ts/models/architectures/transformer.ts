export * from '../families/layers.js';
