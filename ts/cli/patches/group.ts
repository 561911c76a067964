export * from '../patches.js';
