export * from '../image/uses.js';
