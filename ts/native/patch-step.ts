export * from './patches.js';
