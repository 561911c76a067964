export * from '../image.js';
