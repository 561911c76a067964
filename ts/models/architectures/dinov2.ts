export * from '../families/dinov2.js';
