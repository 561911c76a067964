export * from '../image/samples.js';
